"""What a job is given, and what any place that runs jobs must offer."""

from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

from competition.errors import FitError
from competition.models.interface import ModelError
from competition.runtime.cache import Checkpoint
from competition.runtime.devices import local_device
from competition.runtime.log import Advance
from competition.runtime.threads import thread_limit


class Task(NamedTuple):
    """What a job gets from the machine that runs it. None of this is part of its cache key."""

    device: str = "cpu"
    on_progress: Callable[[float], None] = lambda fraction_done: None
    checkpoint: Checkpoint | None = None


JobFunction = Callable[[Any, Any, Task], Any]  # takes what all jobs share, one job and its task


class Work(NamedTuple):
    """A job on its way to a worker."""

    job: Any
    name: str = "job"
    place: int = 0
    entry_name: str = ""
    cost: float = 1
    device: str = "cpu"
    checkpoint: Checkpoint | None = None
    threads: int | None = None  # without a count, it uses all of its process's
    cpu_seconds: float = 0.0  # that a worker process took for it, once it is done


def do_work(function: JobFunction, shared: object, work: Work, advance: Advance) -> Any:
    reported = 0.0

    def on_progress(fraction_done: float) -> None:
        nonlocal reported
        advance((fraction_done - reported) * work.cost)
        reported = fraction_done

    task = Task(local_device(work.device), on_progress, work.checkpoint)
    try:
        with thread_limit(work.threads) if work.threads else nullcontext():
            result = function(shared, work.job, task)
    except ModelError as error:
        raise FitError(f"{work.name}: {error}.") from error
    on_progress(1)
    return result


class Workers(Protocol):
    def map(
        self, function: JobFunction, shared: object, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        """Yield each `Work` and its result as it finishes. Each worker gets `shared` once."""


class ThisProcess:
    def map(
        self, function: JobFunction, shared: object, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        for work in works:
            yield work, do_work(function, shared, work, advance)

"""Runs jobs on a Dask cluster. Needs the `cluster` extra."""

import threading
import uuid
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from competition.errors import InputError
from competition.runtime.code_digests import version_digest
from competition.runtime.devices import local_device
from competition.runtime.jobs import JobFunction, Work, do_work
from competition.runtime.log import Advance, inform
from competition.runtime.threads import thread_limit

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 300


@contextmanager
def connect(address: str, device: str) -> Iterator["Cluster"]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('--cluster needs an extra: pip install ".[cluster]"') from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--cluster {address}: no Dask scheduler answers there. Check the address, such as "
            "tcp://host:8786."
        ) from error
    with client:
        cluster = Cluster(client)
        cluster.wait_for_workers(3 * CONNECT_SECONDS)
        for worker, answer in client.run(version_digest, on_error="return").items():
            _require_version(worker, answer, version_digest())
        client.run(local_device, device)
        inform(f"Using {len(client.nthreads())} workers at {address}.")
        yield cluster


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    def wait_for_workers(self, seconds: int) -> None:
        try:
            self.client.wait_for_workers(1, timeout=seconds)
        except TimeoutError as error:
            raise InputError(
                f"--cluster: the scheduler has had no worker for {seconds} s. Start one; finished "
                "work is cached."
            ) from error

    def map(
        self, function: JobFunction, shared: object, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        import distributed

        running: dict[Any, Work] = {}
        waiting = iter(works)
        handle = None
        version = version_digest()
        try:
            while True:
                self.wait_for_workers(NO_WORKER_SECONDS)
                for work in islice(waiting, max(0, 2 * len(self.client.nthreads()) - len(running))):
                    # Dask sends a task's result again if its worker dies, but not scattered data.
                    handle = handle or self._submit(_hold, _Sealed(shared))
                    future = self._submit(_run_in_worker, version, function, handle, _Sealed(work))
                    running[future] = work
                if not running:
                    return
                try:
                    done = distributed.wait(list(running), 5, "FIRST_COMPLETED").done
                except TimeoutError:
                    continue
                for future in done:
                    result, amount = future.result()
                    advance(amount)
                    yield running.pop(future), result
        except distributed.KilledWorker as error:
            raise InputError(
                "--cluster: one job killed several workers, probably for memory. Raise their "
                "--memory-limit."
            ) from error
        except (OSError, distributed.CancelledError) as error:
            raise InputError(
                "--cluster: the scheduler went away. Run again; finished work is cached."
            ) from error

    def _submit(self, function: Any, *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, key=f"qqp-{uuid.uuid4().hex}")


class _Sealed:
    """Keeps Dask from looking inside a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hold(sealed: _Sealed) -> _Sealed:
    return sealed


_one_at_a_time = threading.Lock()  # each job uses all of the worker's threads


def _run_in_worker(
    wanted: str, function: JobFunction, shared: _Sealed, work: _Sealed
) -> tuple[Any, float]:
    import distributed

    worker = distributed.get_worker()
    _require_version(worker.address, version_digest(), wanted)  # it may have joined since the start
    steps: list[float] = []
    with _one_at_a_time, thread_limit(worker.state.nthreads):
        return do_work(function, shared.value, work.value, steps.append), sum(steps)


def _require_version(worker: str, found: object, wanted: str) -> None:
    if found != wanted:
        raise InputError(
            f"--cluster: worker {worker} has another version of this package, or none. Install "
            "the same commit on every worker."
        )

"""The library only logs. The command line shows that log, and may draw progress bars."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta

LOG_EVERY_SECONDS = 30

logger = logging.getLogger("competition")
inform, warn = logger.info, logger.warning

Advance = Callable[[float], None]  # call it with each amount of work as that is done
ShowProgress = Callable[[str, float], AbstractContextManager[Advance]]


@contextmanager
def _logged_progress(label: str, total: float) -> Iterator[Advance]:
    started = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done = done + amount
        now = time.monotonic()
        if done and now - logged > LOG_EVERY_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            inform(f"  {label}: {done / total:.0%}, {left} left")

    yield advance


progress_display: ContextVar[ShowProgress] = ContextVar("progress", default=_logged_progress)


def progress(label: str, total: float) -> AbstractContextManager[Advance]:
    return progress_display.get()(label, total)

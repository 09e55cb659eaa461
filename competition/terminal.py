"""Logs and progress on standard error, results on standard output."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress

LOG_EVERY_SECONDS = 30

# With markup off, brackets in users' text stay text.
log = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    log.print(message)


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount done. A log file gets lines in place of a bar."""
    started = logged = time.monotonic()
    bar = Progress(
        console=log, transient=True, disable=not log.is_terminal, speed_estimate_period=600
    )
    task = bar.add_task(label, total=total)

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        now, share = time.monotonic(), bar.tasks[0].percentage / 100
        if not log.is_terminal and now - logged > LOG_EVERY_SECONDS and share:
            logged = now
            left = timedelta(seconds=round((now - started) * (1 - share) / share))
            say(f"  {label}: {share:.0%}, {left} left")

    with bar:
        yield advance

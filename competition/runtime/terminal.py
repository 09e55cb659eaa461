"""The library logs. The command line shows that log on standard error, with progress bars."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress

LOG_EVERY_SECONDS = 30

# With markup off, brackets in users' text stay text.
_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)

_logger = logging.getLogger("competition")
inform, warn = _logger.info, _logger.warning


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _errors.print("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


_printer = _Printer()


@contextmanager
def showing_log() -> Iterator[None]:
    level, propagate = _logger.level, _logger.propagate
    _logger.addHandler(_printer)
    _logger.setLevel(logging.INFO)
    _logger.propagate = False
    try:
        yield
    finally:
        _logger.removeHandler(_printer)
        _logger.setLevel(level)
        _logger.propagate = propagate


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount done. A log gets lines in place of a bar."""
    started = logged = time.monotonic()
    drawn = _errors.is_terminal and _printer in _logger.handlers
    bar = Progress(
        console=_errors,
        transient=True,
        disable=not drawn,
        speed_estimate_period=600,
        redirect_stdout=results.is_terminal,  # or results sent to a file would reach the screen
    )
    task = bar.add_task(label, total=total)

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        now, share = time.monotonic(), bar.tasks[0].percentage / 100
        if not drawn and now - logged > LOG_EVERY_SECONDS and share:
            logged = now
            left = timedelta(seconds=round((now - started) * (1 - share) / share))
            inform(f"  {label}: {share:.0%}, {left} left")

    with bar if drawn else nullcontext():
        yield advance

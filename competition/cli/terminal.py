"""Shows the library's log and progress on standard error, and tables on standard output."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from competition.runtime.log import Advance, logger, progress_display

WIDEST_NUMBER = 9

# With markup off, brackets in users' text stay text.
_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        _errors.print(prefix + record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    printer = _Printer()
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logger, "propagate", logger.propagate)
        undo.callback(logger.removeHandler, printer)
        logger.addHandler(printer)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        if _errors.is_terminal:
            undo.callback(progress_display.reset, progress_display.set(_progress_bar))
        yield


@contextmanager
def _progress_bar(label: str, total: float) -> Iterator[Advance]:
    bar = Progress(
        console=_errors,
        transient=True,
        disable=not total,
        speed_estimate_period=600,
        redirect_stdout=results.is_terminal,  # or results sent to a file would reach the screen
    )
    task = bar.add_task(label, total=total)
    with bar:
        yield lambda amount: bar.advance(task, amount)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    table = Table(*headings, title=title or None, box=box.SIMPLE_HEAD, collapse_padding=True)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*row)
    for column in table.columns[1:]:  # a narrow screen may wrap a cell, but never cuts a number
        words = [word for cell in column.cells for word in str(cell).split()]
        column.min_width = min(max(map(len, words), default=0), WIDEST_NUMBER)
        column.overflow = "fold"
    results.print(table)


def decimals(value: float, places: int = 4) -> str:
    return "" if math.isnan(value) else f"{value:.{places}f}"

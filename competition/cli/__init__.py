"""The command line. Heavy libraries load inside the commands, so that `--help` is quick."""

import errno
import io
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from typer import Option

from competition import __version__
from competition.cli import runs, scoring, search, training
from competition.cli.terminal import showing_log
from competition.errors import InputError
from competition.runtime.scratch import remove_abandoned

app = typer.Typer(
    help="Find duplicate questions. With no command, `run` trains and writes a submission.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the boxed help shows "<bool>" beside every flag
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in (
    *(training.run, training.repeat, training.features, training.tune),
    *(runs.runs, runs.importance, runs.compare, runs.blend),
    *(scoring.predict, scoring.evaluate),
    *(search.dedupe, search.index, search.search),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"qqp {__version__}")
        raise typer.Exit


@app.callback()
def _options_of_the_program(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or (
        arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    ):
        arguments = ["run", *arguments]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected, Windows would use a legacy code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with showing_log(), _stopping_cleanly():
            remove_abandoned()
            app(_with_extra_repeated(arguments))
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            _fail(
                f"{place}the disk is full. Free some space and run again; finished work is cached."
            )
        _fail(f"{place}{error.strerror or error}.")


def _with_extra_repeated(arguments: list[str]) -> list[str]:
    """Typer cannot repeat an option of two values, so give each value an `--extra` of its own."""
    repeated = []
    for place, argument in enumerate(arguments):
        two_before, before = ["", "", *arguments][place : place + 2]
        is_second = two_before == "--extra" or before.startswith("--extra=")
        if is_second and not argument.startswith("-"):
            repeated.append("--extra")
        repeated.append(argument)
    return repeated


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Unwind on SIGTERM as on Ctrl-C, so that drafts are removed and a trial is marked failed."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        if received:
            raise SystemExit(128 + received[0])


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(2)

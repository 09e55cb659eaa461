"""Writing so that a file or folder appears whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from competition.errors import InputError


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at, and move that to `target` on success."""
    target = Path(os.path.abspath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(target)
    try:
        yield draft
        move_into_place(draft, target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(target)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def move_into_place(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.is_dir():
        old = target.rename(_beside(target))
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    else:
        draft.replace(target)


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write here ({error.strerror}). Name another folder."
        ) from error


def require_output_file(output: Path, suffix: str, *inputs: Path | None) -> None:
    if output.is_dir() or output.suffix.lower() != suffix:
        raise InputError(f"{output}: --output must name a {suffix} file.")
    if output.resolve() in [path.resolve() for path in inputs if path]:
        raise InputError(f"{output}: this would replace an input. Name another --output.")
    require_writable(output.parent)


def require_replaceable(folder: Path, marker: str) -> None:
    """Refuse to replace a folder, unless it is empty or `marker` shows that we wrote it."""
    if folder.is_file() or (any(folder.glob("*")) and not (folder / marker).exists()):
        raise InputError(
            f"{folder}: this holds other files, which would be lost. Move it, or write elsewhere."
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder for this process. The system frees the lock if the process is killed."""
    require_writable(folder)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder}: another run is writing here. Wait, or pass another --out."
        ) from None
    with held:
        yield


def as_spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from reading a cell as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

"""Writing so that a file appears whole or not at all."""

import errno
import glob
import hashlib
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock, FileLock

from competition.errors import InputError

PARTIAL = ".partial"
_NUMBER = re.compile(r"[-+][$€£]?[0-9]*([.,][0-9]+)*([eE][-+]?[0-9]+)?%?")


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a path to write a file at, and move that to `target` on success."""
    target = Path(os.path.realpath(target))  # a link is written through
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    lock = _lock_of(draft)
    try:
        with suppress(OSError):  # a file system with no locks
            lock.acquire()
        replaces = target.exists()
        draft.touch(0o600 if replaces else 0o666)
        yield draft
        if replaces:
            copy_permissions(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(target)
        raise
    finally:
        _remove_draft(draft, lock)


def remove_abandoned_drafts(folder: Path, target: str = "*") -> None:
    """Remove what killed writers left. The system frees a draft's lock when its writer dies."""
    for draft in folder.glob(f".{target}.{'[0-9a-f]' * 8}{PARTIAL}"):
        with suppress(OSError):  # it is in use, or another user's
            _remove_draft(draft, _lock_of(draft).acquire(blocking=False).lock)


def _lock_of(draft: Path) -> BaseFileLock:
    return FileLock(draft.with_suffix(".lock"))


def _remove_draft(draft: Path, lock: Any) -> None:
    draft.unlink(missing_ok=True)
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)


def move_file(source: Path, target: Path) -> None:
    """Never write into `target`, as other names may lead to the same file."""
    if target.is_symlink():  # it may lead into another index, as after cp -rs
        target.unlink()
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic_write(target) as draft:  # its folder is a link to another disk
            copy_file(source, draft)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_permissions(source: Path, target: Path) -> None:
    with suppress(OSError):  # shares such as CIFS set permissions themselves, and refuse chmod
        shutil.copymode(source, target)


def copy_file(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    copy_permissions(source, target)


def write_or_share(content: bytes, target: Path, earlier: Iterable[Path]) -> None:
    """Hard-link one of the `earlier` files if it holds exactly this content, and else write it."""
    for path in earlier:
        with suppress(OSError):
            is_candidate = not path.is_symlink() and path.stat().st_size == len(content)
            if is_candidate and path.read_bytes() == content:
                return os.link(path, target)
    target.write_bytes(content)


@contextmanager
def text_output(output: Path | None) -> Iterator[IO[str]]:
    """Open the file that `--output` names, or else standard output."""
    if output is None:
        yield sys.stdout
        return
    remove_abandoned_drafts(output.parent, glob.escape(output.name))
    with atomic_write(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write here ({error.strerror}). Name another folder."
        ) from error


def require_output_file(output: Path, suffix: str | tuple[str, ...], *inputs: Path | None) -> None:
    suffixes = [suffix] if isinstance(suffix, str) else suffix
    if output.is_dir() or output.suffix.lower() not in suffixes:
        raise InputError(f"{output}: this must name a {' or '.join(suffixes)} file.")
    if output.resolve() in [path.resolve() for path in inputs if path]:
        raise InputError(f"{output}: this would replace an input. Name another file.")
    require_writable(output.parent)


def as_spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from reading a cell as a formula. Signed numbers stay numbers."""
    risky = text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text

"""Changes several files of a folder at once, and only files that this program wrote.

A writer fills a draft folder, and commits it by renaming it to `.qqp-pending`. It then moves the
pending files into place one by one. Readers prefer a pending file to the one in place, so from the
moment of the rename they see the whole new version, even if the writer is killed. The next writer
finishes the moves.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from competition.errors import InputError
from competition.runtime.files import (
    copy_file,
    copy_permissions,
    file_digest,
    move_file,
    require_writable,
)
from competition.runtime.log import warn

# The files that we wrote in a folder, by path within it, each with its digest if we know it.
Written = dict[str, str | None]

OUR_PREFIX = ".qqp"
LOCK, DRAFT, PENDING = ".qqp.lock", ".qqp-draft", ".qqp-pending"
REMOVED = ".qqp-removed"  # an empty pending file with this ending stands for a deletion
NESTED_MODEL = "model"  # a run or an index commits this subfolder together with its own files


def open_committed(folder: Path, name: str) -> BinaryIO:
    """Open the last committed version of a file, whether or not it is in place yet."""
    pending = [folder / PENDING / name]
    if folder.name == NESTED_MODEL:
        pending.append(folder.parent / PENDING / NESTED_MODEL / name)
    for path in pending:
        with suppress(FileNotFoundError, NotADirectoryError):
            return path.open("rb")
    return (folder / name).open("rb")


def read_committed(folder: Path, name: str) -> bytes | None:
    try:
        with open_committed(folder, name) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def commit_stamp(folder: Path, name: str) -> tuple[int, int] | None:
    """Return a value that changes whenever this file is committed again."""
    try:
        with open_committed(folder, name) as file:
            status = os.fstat(file.fileno())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns


@contextmanager
def sole_writer(folder: Path, wait: bool = True) -> Iterator[None]:
    """Lock a folder against other writers. The system frees the lock if the process is killed."""
    require_writable(folder)
    if folder.name == NESTED_MODEL and (folder.parent / PENDING).exists():
        with sole_writer(folder.parent):
            pass  # this finishes the outer folder's moves, which would overwrite ours
    with locked(folder.resolve() / LOCK, wait):
        _move_into_place(folder)
        yield


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    if path.is_symlink():  # a copy made of links needs a lock of its own
        path.unlink(missing_ok=True)
    try:
        held = FileLock(path, is_singleton=True).acquire(blocking=wait)
    except Timeout:
        raise InputError(
            f"{path.parent}: another run is writing here. Wait, or pass another --out."
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"{path.parent}: this file system has no locks, so two writers could damage the "
            "folder. Write to a local disk, and copy the folder here afterwards."
        ) from error
    with held:
        yield


@contextmanager
def replacing(folder: Path, written: Written) -> Iterator[Path]:
    """Yield an empty draft, whose files then replace the `written` ones. Hold `sole_writer`."""
    draft = folder / DRAFT
    shutil.rmtree(draft, ignore_errors=True)  # a killed writer may have left one
    try:
        draft.mkdir()  # on Windows, a mode of 0o700 here would pass to the files for good
        with suppress(OSError):
            draft.chmod(0o700)
        yield draft
        _commit(draft, folder, written)
    except OSError as error:
        error.filename = error.filename or str(folder)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _move_into_place(folder)


def _commit(draft: Path, folder: Path, written: Written) -> None:
    names = files_in(draft)
    require_free(folder, names, written)
    for name in names:
        # A file that is shared with an earlier run may be read-only, and is on the disk already.
        with suppress(PermissionError), (draft / name).open("r+b") as file:
            os.fsync(file.fileno())
    for name, expected in written.items():
        if not (folder / name).is_file():
            continue
        if expected and file_digest(folder / name) != expected:
            keep_copy(folder / name)
        if name in names:
            copy_permissions(folder / name, draft / name)
        else:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / (name + REMOVED)).touch()
    copy_permissions(folder, draft)
    draft.rename(folder / PENDING)


def _move_into_place(folder: Path) -> None:
    pending = folder / PENDING
    if not pending.exists():
        return
    # A JSON file describes those beside it, so it goes last.
    for name in sorted(files_in(pending), key=lambda name: name.endswith(".json")):
        if name.endswith(REMOVED):
            (folder / name.removesuffix(REMOVED)).unlink(missing_ok=True)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            move_file(pending / name, folder / name)
    shutil.rmtree(pending)


def files_in(folder: Path) -> list[str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return [path.relative_to(folder).as_posix() for path in paths]


def require_ours_or_empty(folder: Path, written: Written) -> None:
    others = (path for path in folder.glob("*") if not path.name.startswith(OUR_PREFIX))
    if folder.is_file() or (not written and any(others)):
        raise InputError(
            f"{folder}: this holds other files, which would be lost. Move it, or write elsewhere."
        )


def require_free(folder: Path, names: Iterable[str], written: Written) -> None:
    """Refuse if someone else's file stands where one of these would go."""
    for name in names:
        in_the_way = [one for one in Path(name).parents[:-1] if (folder / one).is_file()]
        if os.path.lexists(folder / name) and (name not in written or (folder / name).is_dir()):
            in_the_way.append(Path(name))
        if in_the_way:
            raise InputError(
                f"{folder / in_the_way[0]}: this program did not write it, and it would be lost. "
                "Move it, or write elsewhere."
            )


def keep_copy(path: Path) -> None:
    """Save what someone has made of a file of ours, before we write it again."""
    copy = path.with_stem(f"{path.stem}.edited-{file_digest(path)[:8]}")
    copy_file(path, copy)
    warn(f"{path} has changed since it was written, so it is kept as {copy.name}.")

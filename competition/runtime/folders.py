"""Replacing the files that we wrote in a folder, and no others."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from competition.errors import InputError
from competition.runtime.digests import file_digest
from competition.runtime.files import require_writable
from competition.runtime.terminal import warn

# The files that we wrote in a folder, by path within it, each with its digest if we know it.
Written = dict[str, str | None]
OUR_PREFIX = ".qqp"


def digests_in(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}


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


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty folder from which files can be moved into `folder`."""
    require_writable(folder)
    try:
        with tempfile.TemporaryDirectory(".partial", f"{OUR_PREFIX}-", folder) as draft:
            yield Path(draft)
    except OSError as error:
        error.filename = error.filename or str(folder)
        raise


def publish(draft: Path, folder: Path, written: Written, record: str) -> None:
    """Put the draft's files in place of the `written` ones. The file `record` lists them."""
    names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    require_free(folder, names, written)
    for name, expected in written.items():
        if (folder / name).is_file():
            if expected and file_digest(folder / name) != expected:
                keep_copy(folder / name)
            if name not in names:
                (folder / name).unlink()
    # With the record first, a kill in between leaves no file that looks like someone else's.
    for name in sorted(names, key=lambda name: name != record):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft / name, os.path.realpath(folder / name))


def keep_copy(path: Path) -> None:
    """Save what someone has made of a file of ours, before we write it again."""
    copy = path.with_stem(f"{path.stem}.edited-{file_digest(path)[:8]}")
    shutil.copyfile(path, copy)
    warn(f"{path} has changed since it was written, so it is kept as {copy.name}.")

"""Temporary folders. They hold users' questions, so the next run removes any that a kill left."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "qqp-scratch-"
LOCK, READY = ".lock", ".ready"  # a folder is ready once its owner holds the lock


class Scratch(tempfile.TemporaryDirectory[str]):
    """It is locked while it is in use. The system frees the lock if the process is killed."""

    def __init__(self) -> None:
        remove_abandoned()
        super().__init__(prefix=PREFIX, ignore_cleanup_errors=True)
        self.path = Path(self.name)
        self._lock = FileLock(self.path / LOCK, thread_local=False)
        with suppress(OSError):  # a file system with no locks
            self._lock.acquire()
            (self.path / READY).touch()

    def cleanup(self) -> None:
        self._lock.release()
        super().cleanup()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with Scratch() as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
            error.filename = f"{tempfile.gettempdir()} (the temporary folder, which TMPDIR sets)"
        raise


def is_scratch(folder: Path | None) -> bool:
    return folder is not None and folder.name.startswith(PREFIX)


def remove_abandoned() -> None:
    with suppress(OSError):  # there may be no temporary folder
        for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
            with suppress(OSError):  # it is in use, or another user's
                if (folder / READY).exists() and not folder.is_symlink():
                    FileLock(folder / LOCK).acquire(blocking=False).lock.release()
                    shutil.rmtree(folder, ignore_errors=True)

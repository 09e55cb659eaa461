"""Repairs what a killed run, or an earlier release, has left in a folder of outputs."""

from contextlib import suppress
from pathlib import Path

from competition.errors import InputError
from competition.runtime.files import atomic_write, copy_file
from competition.runtime.folders import NESTED_MODEL, PENDING, sole_writer


def repair_if_idle(out: Path) -> None:
    """For the commands that only read. A folder that is busy or read-only stays as it is."""
    if (out / PENDING).exists() or _shared_weights(out):
        with suppress(InputError, OSError), sole_writer(out, wait=False):
            unshare_model(out)  # taking the lock has moved any pending files into place


def unshare_model(out: Path) -> None:
    """Up to version 0.5, `model/` had hard links into `history/`, which a copy would overwrite."""
    for path in _shared_weights(out):
        with atomic_write(path) as draft:
            copy_file(path, draft)


def _shared_weights(out: Path) -> list[Path]:
    if not (out / "history").is_dir():
        return []
    with suppress(OSError):  # a run may be replacing them
        weights = (out / NESTED_MODEL).glob("*.safetensors")
        return [path for path in weights if not path.is_symlink() and path.stat().st_nlink > 1]
    return []

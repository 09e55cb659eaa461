"""Finished work, kept on disk under a digest of its inputs, settings and code."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from competition.files import require_writable, whole
from features.arrays import Array

Entry = dict[str, Array]
CHECKSUM_BYTES = 32


class Cache:
    """Each entry is a checksum and then named arrays. Runs may share one cache."""

    def __init__(self, folder: Path) -> None:
        require_writable(folder)
        self.folder = folder

    def load(self, name: str) -> Entry | None:
        """Return the entry, or None if it is missing or damaged."""
        try:
            with (self.folder / name).open("rb") as file:
                checksum, content = file.read(CHECKSUM_BYTES), file.read()
        except FileNotFoundError:
            return None
        return safetensors.numpy.load(content) if _checksum(content) == checksum else None

    def store(self, name: str, entry: Entry) -> None:
        content = to_safetensors(entry)
        with whole(self.folder / name) as draft, draft.open("wb") as file:
            file.writelines([_checksum(content), content])

    def fetch(self, name: str, compute: Callable[[], Entry]) -> Entry:
        entry = self.load(name)
        if entry is None:
            entry = compute()
            self.store(name, entry)
        return entry


def to_safetensors(entry: Entry) -> bytes:
    return safetensors.numpy.save({key: np.asarray(one, order="C") for key, one in entry.items()})


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()

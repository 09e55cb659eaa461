"""Finished work, kept on disk under a digest of its inputs, settings and code."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from competition.features.arrays import Array
from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.runtime.files import atomic_write, require_writable

Entry = dict[str, Array]
CHECKSUM_BYTES = 32


class Cache:
    """Each entry is a checksum and then named arrays. Runs may share one cache.

    With no folder, it keeps nothing.
    """

    def __init__(self, folder: Path | None) -> None:
        if folder:
            require_writable(folder)
        self.folder = folder

    def load(self, name: str) -> Entry | None:
        """Return the entry, or None if it is missing or damaged."""
        if not self.folder:
            return None
        try:
            with (self.folder / name).open("rb") as file:
                checksum, content = file.read(CHECKSUM_BYTES), file.read()
        except FileNotFoundError:
            return None
        if _checksum(content) != checksum:
            return None
        return from_safetensors(content)

    def store(self, name: str, entry: Entry) -> None:
        if self.folder:
            content = to_safetensors(entry)
            with atomic_write(self.folder / name) as draft, draft.open("wb") as file:
                file.writelines([_checksum(content), content])

    def fetch(self, name: str, compute: Callable[[], Entry]) -> Entry:
        entry = self.load(name)
        if entry is None:
            entry = dict(sorted(compute().items()))  # a stored entry has no other order
            self.store(name, entry)
        return entry


@dataclass(frozen=True)
class CachedBytes:
    """One entry that is rewritten as work goes on: a fit's checkpoint."""

    cache: Cache
    name: str

    def load(self) -> bytes | None:
        entry = self.cache.load(self.name)
        return entry["bytes"].tobytes() if entry else None

    def save(self, state: bytes) -> None:
        self.cache.store(self.name, {"bytes": np.frombuffer(state, np.uint8)})

    def discard(self) -> None:
        if self.cache.folder:
            (self.cache.folder / self.name).unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()

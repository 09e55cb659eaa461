"""Finished work, kept on disk under a key that digests its inputs, settings and code."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel

from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import describe_array
from competition.runtime.files import atomic_write, remove_abandoned_drafts, require_writable

Entry = dict[str, Any]  # named arrays, or dicts of named arrays
CHECKSUM_BYTES = 32
NESTING_MARK = "\t"


def cache_key(*parts: object) -> str:
    """Digest arrays, settings, dataclasses and plain values.

    A large object can offer a `cache_key` of its own, which it computes only once.
    """
    return hashlib.sha256(json.dumps(parts, default=_describe).encode()).hexdigest()[:24]


def _describe(part: Any) -> object:
    if hasattr(part, "cache_key"):
        return part.cache_key
    if isinstance(part, BaseModel):  # a model's settings stand in the same module as its code
        return code_digest(type(part).__module__), part.model_dump()
    if dataclasses.is_dataclass(part):
        return [getattr(part, field.name) for field in dataclasses.fields(part) if field.compare]
    return describe_array(part)


class Cache:
    """Each file is a checksum and then an entry. Runs may share a cache.

    With no folder, it keeps nothing.
    """

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        self.folder = Path(folder) if folder else None
        if self.folder:
            require_writable(self.folder)
            remove_abandoned_drafts(self.folder)

    def holds(self, name: str) -> bool:
        return self.folder is not None and (self.folder / name).exists()

    def load(self, name: str) -> Entry | None:
        """Return the entry, or None if it is missing or damaged."""
        content = self.read(name)
        return None if content is None else _nested(from_safetensors(content))

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Yield the whole entries whose names start with this."""
        for path in sorted(self.folder.glob(f"{prefix}*")) if self.folder else ():
            if entry := self.load(path.name):
                yield entry

    def store(self, name: str, entry: Entry) -> Entry:
        """Keep the entry, and return it as `load` would: with its names in sorted order."""
        arrays = dict(sorted(_flattened(entry).items()))
        self.write(name, lambda file: file.write(to_safetensors(arrays)))
        return _nested(arrays)

    def read(self, name: str) -> bytes | None:
        if not self.folder:
            return None
        try:
            with (self.folder / name).open("rb") as file:
                checksum = file.read(CHECKSUM_BYTES)
                content = file.read()
        except FileNotFoundError:
            return None
        return content if hashlib.sha256(content).digest() == checksum else None

    def write(self, name: str, write_content: Callable[[BinaryIO], object]) -> None:
        """The content goes straight to the file, as a copy in memory could be a whole network."""
        if not self.folder:
            return
        with atomic_write(self.folder / name) as draft, draft.open("w+b") as file:
            file.seek(CHECKSUM_BYTES)
            write_content(file)
            file.seek(CHECKSUM_BYTES)
            checksum = hashlib.file_digest(file, "sha256").digest()
            file.seek(0)
            file.write(checksum)


def _flattened(entry: Entry) -> Entry:
    arrays: Entry = {}
    for name, value in entry.items():
        if isinstance(value, dict):
            arrays |= {name + NESTING_MARK + inner: array for inner, array in value.items()}
        else:
            arrays[name] = value
    return arrays


def _nested(arrays: Entry) -> Entry:
    entry: Entry = {}
    for name, array in arrays.items():
        outer, _, inner = name.rpartition(NESTING_MARK)
        (entry.setdefault(outer, {}) if outer else entry)[inner] = array
    return entry


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One file that a long job rewrites as it goes, so that it can resume."""

    cache: Cache
    name: str

    def load(self) -> bytes | None:
        return self.cache.read(self.name)

    def save(self, write_state: Callable[[BinaryIO], object]) -> None:
        self.cache.write(self.name, write_state)

    def discard(self) -> None:
        if self.cache.folder:
            (self.cache.folder / self.name).unlink(missing_ok=True)

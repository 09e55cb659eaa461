"""Digests of data and of code."""

import ast
import hashlib
import json
import threading
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from competition.features.arrays import hash_strings

PACKAGE = "competition"
FOLDERS = [Path(folder) for folder in import_module(PACKAGE).__path__]
# These move results about and never change one, so editing them keeps the cache.
PLUMBING = ("competition.runtime", "competition.errors")
# Before Python 3.11.8, two threads in `ast.parse` can raise SystemError (CPython issue 106905).
_parsing = threading.Lock()


def digest(*parts: object) -> str:
    """Digest arrays, settings and plain values. Stored manifests and studies rely on the result."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()[:24]


def _plain(part: Any) -> object:
    if isinstance(part, BaseModel):
        return part.model_dump()
    array = np.ascontiguousarray(hash_strings(part) if isinstance(part, pa.Array) else part)
    return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def version_digest() -> str:
    """Digest the whole program."""
    return _digest_modules((f"{PACKAGE}.cli",), without=())


def code_digest(*modules: str, without: tuple[str, ...] = ()) -> str:
    """Digest these modules and all that they import of ours, less comments and layout.

    The search stops at the modules and packages in `without`.
    """
    return _digest_modules(modules, (*without, *PLUMBING))


@cache
def _digest_modules(modules: tuple[str, ...], without: tuple[str, ...]) -> str:
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name not in sources:
            path = _source_of(name)
            if path is None:
                raise ModuleNotFoundError(f"No source of {name} to digest.")
            with _parsing:
                tree = ast.parse(path.read_bytes())
            sources[name] = ast.unparse(tree)
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            waiting += [
                one
                for one in _imports(tree, package)
                if one.startswith(f"{PACKAGE}.")
                and not any(f"{one}.".startswith(f"{stop}.") for stop in without)
            ]
    return digest(sorted(sources.items()))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (one.name for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{module}.{one.name}" for one in node.names):
                yield name if _source_of(name) else module


def _source_of(module: str) -> Path | None:
    stems = [folder.joinpath(*module.split(".")[1:]) for folder in FOLDERS]
    paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
    # A class `Graph` is not the module `graph`, even where file names ignore case.
    return next((path for path in paths if module.islower() and path.is_file()), None)

"""Digests of data and of code."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from features.arrays import hash_strings

ROOT = Path(__file__).parent.parent
PACKAGES = ("competition", "features", "models")


def digest(*parts: object) -> str:
    """Digest arrays, settings and plain values by their content."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()[:24]


def _plain(part: Any) -> object:
    if isinstance(part, BaseModel):
        return part.model_dump()
    array = np.ascontiguousarray(hash_strings(part) if isinstance(part, pa.Array) else part)
    return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest(*modules: str) -> str:
    """Digest these modules or packages and what they import of ours, less comments and layout."""
    trees: dict[str, str] = {}
    inside = [
        path for name in modules for path in ROOT.joinpath(*name.split(".")).rglob("[!_]*.py")
    ]
    waiting = [
        *modules,
        *(".".join(path.relative_to(ROOT).with_suffix("").parts) for path in inside),
    ]
    while waiting:
        name = waiting.pop()
        stem = ROOT.joinpath(*name.split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        ours = name.split(".")[0] in PACKAGES
        if ours and name not in trees and path.exists():
            tree = ast.parse(path.read_bytes())
            trees[name] = ast.unparse(tree)
            for node in ast.walk(tree):
                if isinstance(node, ast.ImportFrom) and node.module:
                    waiting += [node.module, *(f"{node.module}.{one.name}" for one in node.names)]
    return digest(sorted(trees.items()))

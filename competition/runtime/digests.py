"""Digests of data."""

import hashlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from competition.features.arrays import hash_strings


def digest(*parts: object) -> str:
    """Digest arrays, settings and plain values. Stored manifests and studies rely on the result."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()[:24]


def _plain(part: Any) -> object:
    return part.model_dump() if isinstance(part, BaseModel) else describe_array(part)


def describe_array(part: Any) -> list[object]:
    array = np.ascontiguousarray(hash_strings(part) if isinstance(part, pa.Array) else part)
    return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]

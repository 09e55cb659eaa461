"""Arrays as bytes, in formats that hold no code."""

import io

import numpy as np
import safetensors.numpy

from competition.features.arrays import Array


def to_safetensors(arrays: dict[str, Array]) -> bytes:
    return safetensors.numpy.save({key: np.asarray(one, order="C") for key, one in arrays.items()})


def from_safetensors(content: bytes) -> dict[str, Array]:
    return dict(sorted(safetensors.numpy.load(content).items()))


def to_npy(array: Array) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def from_npy(content: bytes) -> Array:
    return np.load(io.BytesIO(content), allow_pickle=False)

"""A pickle whose large arrays are mapped from the disk, so that all workers share one copy."""

import mmap
import pickle
from pathlib import Path
from typing import Any

ALIGNMENT = 64  # bytes, for vector instructions
SMALLEST_SHARED = 2**16


def write_shared(value: object, path: Path) -> None:
    places = []
    with path.open("wb") as file, _arrays_of(path).open("wb") as arrays:

        def keep_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            content = buffer.raw()
            if len(content) < SMALLEST_SHARED:
                return True
            arrays.write(bytes(-arrays.tell() % ALIGNMENT))
            places.append((arrays.tell(), arrays.tell() + len(content)))
            arrays.write(content)
            return False

        pickle.dump(value, file, protocol=5, buffer_callback=keep_in_pickle)
        arrays.write(bytes(1))  # an empty file cannot be mapped
    _places_of(path).write_bytes(pickle.dumps(places))


def read_shared(path: Path) -> Any:
    """A worker that writes to an array gets its own copy of those pages."""
    with path.open("rb") as file, _arrays_of(path).open("rb") as arrays:
        mapped = memoryview(mmap.mmap(arrays.fileno(), 0, access=mmap.ACCESS_COPY))
        places = pickle.loads(_places_of(path).read_bytes())
        return pickle.load(file, buffers=[mapped[start:stop] for start, stop in places])


def _arrays_of(path: Path) -> Path:
    return path.with_suffix(".arrays")


def _places_of(path: Path) -> Path:
    return path.with_suffix(".places")

"""Remembers each of our modules' source as it was when Python imported it.

Cache keys digest that, so editing a file during a run cannot file old results under new code.
"""

import sys
from functools import cache
from pathlib import Path

PACKAGE = "competition"
FOLDERS = [Path(folder) for folder in sys.modules[PACKAGE].__path__]
_sources: dict[str, bytes] = {}


class Recorder:
    """An import hook that only looks on. The usual finders then import the module."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        is_loading = name not in sys.modules or target is not None  # a target means a reload
        if is_loading and (file := source_file(name)):
            _sources[name] = file.read_bytes()


def imported_source(module: str) -> bytes:
    return _sources.get(module) or source_on_disk(module)


def source_on_disk(module: str) -> bytes:
    file = source_file(module)
    if file is None:
        raise ModuleNotFoundError(f"No source of {module} to digest.")
    return file.read_bytes()


@cache
def source_file(module: str) -> Path | None:
    # A class `Graph` is not the module `graph`, even where file names ignore case.
    if not (module.startswith(f"{PACKAGE}.") and module.islower()):
        return None
    stems = [folder.joinpath(*module.split(".")[1:]) for folder in FOLDERS]
    paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
    return next((path for path in paths if path.is_file()), None)

"""What the user asked of a run, before anything is read. `training.recipe` settles the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

DEFAULT_OUT, DEFAULT_CACHE = Path("submissions"), Path(".cache")


@dataclass(frozen=True)
class Options:
    data: Path | None = None
    train: Any = None  # a file, or from Python also a table
    test: Any = None
    columns: str | Mapping[str, str] | None = None
    no_header: bool = False
    encoding: str = "utf-8"
    vectors: str | PathLike[str] | None = None
    extra: Sequence[Any] | None = None  # training and test tables, as `in_twos` takes them
    trust_extra: bool = False
    train_only: Any = None  # files or tables, as `listed_tables` takes them
    preset: str | None = None
    config: str | PathLike[str] | Mapping[str, Any] | None = None
    models: str | Iterable[str] | None = None
    device: str = "auto"
    out: Path = DEFAULT_OUT
    cache: Path | None = DEFAULT_CACHE
    seed: int = 0
    test_prior: str = "auto"
    threads: int | None = None
    cluster: str | None = None
    name: str | None = None
    rows: int | None = None
    expected_digests: Mapping[str, Any] | None = None  # of the inputs, if a run is repeated
    submission_header: tuple[str, str] | None = None  # likewise

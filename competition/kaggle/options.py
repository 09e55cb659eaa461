"""What the command line says about a run, before anything is read."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    data: Path | None = None
    train: Path | None = None
    test: Path | None = None
    columns: str | None = None
    no_header: bool = False
    encoding: str = "utf-8"
    vectors: str | None = None
    extra: tuple[Path, Path] | None = None
    preset: str | None = None
    config: Path | None = None
    models: str | None = None
    device: str = "auto"
    out: Path = Path("submissions")
    cache: Path = Path(".cache")
    seed: int = 0
    test_prior: str = "auto"
    threads: int | None = None
    cluster: str | None = None
    name: str | None = None
    rows: int | None = None

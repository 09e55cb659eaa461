"""`best.toml`: the best settings found so far, for `--config`."""

from functools import reduce
from pathlib import Path

import tomli_w
from filelock import FileLock

from competition.files import whole
from competition.settings import Layer, merged, read_config


def read_best(out: Path) -> Layer:
    return read_config(out / "best.toml") if (out / "best.toml").exists() else {}


def write_best(out: Path, config: Layer, section: str, settings: Layer) -> None:
    """Replace one section. The others stay, over the `--config` that the study ran with."""
    tuned = reduce(lambda inner, key: {key: inner}, reversed(section.split(".")), settings)
    with FileLock(out / ".best.lock"), whole(out / "best.toml") as draft:
        draft.write_text(tomli_w.dumps(merged(config, read_best(out), tuned)), "utf-8")

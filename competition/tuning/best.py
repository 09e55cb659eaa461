"""`best.toml`: the best settings found so far, for `--config`."""

from pathlib import Path

import tomli_w

from competition.runtime.files import atomic_write
from competition.runtime.folders import keep_copy, locked
from competition.settings import Layer, flattened, merged, nested, read_config


def read_best(out: Path) -> Layer:
    return read_config(out / "best.toml") if (out / "best.toml").exists() else {}


def write_best(out: Path, config: Layer, section: str, settings: Layer) -> None:
    """Replace one section with these settings. Other sections and the study's `--config` stay."""
    path = out / "best.toml"
    with locked(out / ".qqp-best.lock"), atomic_write(path) as draft:
        earlier = read_best(out)
        # Comments and layout would not survive, so a file that someone has written is kept.
        if path.exists() and path.read_text("utf-8-sig") != tomli_w.dumps(earlier):
            keep_copy(path)
        draft.write_text(
            tomli_w.dumps(
                merged(
                    config,
                    _without(earlier, section),
                    nested(section, settings) if settings else {},
                )
            ),
            "utf-8",
        )


def _without(layer: Layer, section: str) -> Layer:
    values = flattened(layer).items()
    return merged(
        *(nested(name, one) for name, one in values if not name.startswith(f"{section}."))
    )

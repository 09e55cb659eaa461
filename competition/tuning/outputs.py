"""What `tune` writes: `best.toml` for `--config`, and each study's trials for the report."""

from pathlib import Path

import pandas as pd
import tomli_w

from competition.runtime.files import atomic_write
from competition.runtime.folders import keep_copy, locked, require_free
from competition.settings import Layer, flattened, merged, nested, read_config

COLUMNS = ["trial", "state", "log_loss"]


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


def require_history_room(out: Path, study: str) -> None:
    name = f"tuning/{study}.csv"
    ours = (out / name).is_file() and (out / name).read_bytes().startswith(
        ",".join(COLUMNS).encode()
    )
    require_free(out, [name], {name: None} if ours else {})


def write_history(out: Path, study: str, trials: list[tuple[int, str, float | None]]) -> None:
    with atomic_write(out / "tuning" / f"{study}.csv") as draft:
        pd.DataFrame(trials, columns=COLUMNS).to_csv(draft, index=False)


def read_histories(out: Path) -> dict[str, pd.DataFrame]:
    """Each study's, by name. A table that someone has spoiled must not fail a run."""
    histories = {}
    for path in sorted((out / "tuning").glob("*.csv")):
        try:
            types = {"trial": int, "state": str, "log_loss": float}
            histories[path.stem] = pd.read_csv(path, usecols=list(types)).astype(types)
        except ValueError:
            continue
    return histories

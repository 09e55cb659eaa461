"""What `tune` writes: `best.toml` for `--config`, and each study's trials for the report."""

import tomllib
from pathlib import Path

import pandas as pd
import tomli_w

from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import BOOSTERS
from competition.nested_settings import SettingsDict, flattened, nested
from competition.runtime.files import atomic_write
from competition.runtime.folders import keep_copy, locked, require_free
from competition.settings import read_config

COLUMNS = ["trial", "state", "log_loss"]
FOUND_BY_TUNE = "# Found by tune:"  # the first line of best.toml lists those settings


def read_best(out: Path) -> SettingsDict:
    return read_config(out / "best.toml") if (out / "best.toml").exists() else {}


def write_best(out: Path, config: SettingsDict, section: str, winner: SettingsDict) -> None:
    """Write other sections' earlier winners, then the study's `--config`, then this winner."""
    path = out / "best.toml"
    with locked(out / ".qqp-best.lock"), atomic_write(path) as draft:
        earlier = read_best(out)
        text = path.read_text("utf-8-sig") if path.exists() else ""
        heading = text.partition("\n")[0] + "\n" if text.startswith(FOUND_BY_TUNE) else ""
        # Comments and layout would not survive, so a file that someone has written is kept.
        if text.removeprefix(heading) != tomli_w.dumps(tomllib.loads(text)):
            keep_copy(path)

        values = flattened(earlier)
        if heading:
            found = [name for name in heading.split() if name in values]
        else:  # the file does not say, so take every setting of a model for a winner
            found = [
                name for name in values if name.split(".")[-2:][0] in (*BASE_MODELS, *BOOSTERS)
            ]
        others = {name: values[name] for name in found if not name.startswith(f"{section}.")}
        own = {f"{section}.{name}": value for name, value in winner.items()}
        best = others | flattened(config) | own
        found = [name for name in found if best.get(name) == values[name]]
        heading = " ".join([FOUND_BY_TUNE, *sorted({*found, *own})])
        draft.write_text(f"{heading}\n{tomli_w.dumps(nested(best))}", "utf-8")


def require_history_room(out: Path, study: str) -> None:
    name = f"tuning/{study}.csv"
    ours = (out / name).is_file() and (out / name).read_bytes().startswith(
        ",".join(COLUMNS).encode()
    )
    require_free(out, [name], {name: None} if ours else {})


def write_history(out: Path, study: str, trials: list[tuple[int, str, float | None]]) -> None:
    with atomic_write(out / "tuning" / f"{study}.csv") as draft:
        pd.DataFrame(trials, columns=COLUMNS).to_csv(draft, index=False)

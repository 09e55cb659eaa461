"""A copy of each study's trials beside the outputs, so the report needs no database."""

from pathlib import Path

import pandas as pd

from competition.runtime.files import atomic_write
from competition.runtime.folders import require_free

COLUMNS = ["trial", "state", "log_loss"]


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

"""Tables for the terminal."""

import io
import json
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table

from competition.errors import InputError
from competition.runtime.folders import commit_stamp, read_committed
from competition.runtime.terminal import results
from competition.scoring.catalogue import meaning_of

BAR_WIDTH = 10


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    tested = "test" in scores["text_stack"]
    headings = ["CV log loss", "CV accuracy"] + ["test log loss", "test accuracy"] * tested
    table = Table("model", *headings, box=box.SIMPLE_HEAD)
    for name, figures in scores.items():
        parts = [figures, figures["test"]] if tested else [figures]
        table.add_row(
            name, *(f"{one[key]:.4f}" for one in parts for key in ("log_loss", "accuracy"))
        )
    results.print(table)
    submits = ", and final_stack writes the submission" * ("final_stack" in scores)
    results.print(f"predict and search use text_stack{submits}.")


def print_importance(out: Path, chosen: str | None, by: str, top: int) -> None:
    try:
        features, stacks = _last_importance(out)
        stack = f"{chosen}_stack" if chosen else list(stacks)[-1]
        if stack not in stacks:
            raise InputError(f"{out}: this run had no test pairs, and so no final stack.")
        families = stacks[stack]["families"]
        features = features[features["stack"] == stack].nlargest(top, by)
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise InputError(f"{out}: no finished run here. Run first, or check --out.") from error

    table = Table("family", "gain", "|SHAP|", "permuted", "", box=box.SIMPLE_HEAD)
    table.title, table.caption = f"Families in {stack}", "permuted: the rise in log loss"
    largest = max(family["permuted"] for family in families)
    for one in families:
        figures = f"{one['gain']:.1%}", f"{one['shap']:.3f}", f"{one['permuted']:+.4f}"
        table.add_row(one["family"], *figures, _bar(one["permuted"], largest))
    results.print(table)

    table = Table(title=f"Features in {stack}", box=box.SIMPLE_HEAD, collapse_padding=True)
    for heading in ("feature", "gain", "|SHAP|", "", "meaning"):
        table.add_column(heading, no_wrap=heading != "meaning")
    for one in features.to_dict("records"):
        figures = f"{one['gain']:.1%}", f"{one['shap']:.3f}", _bar(one[by], features[by].max())
        table.add_row(one["feature"], *figures, meaning_of(one["feature"], one["family"]))
    results.print(table)


def _last_importance(out: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Read both files of one run, even if another run is replacing them."""
    while True:
        stamp = commit_stamp(out, "metrics.json")
        table, metrics = (read_committed(out, name) for name in ("importance.csv", "metrics.json"))
        if commit_stamp(out, "metrics.json") == stamp:
            features = pd.read_csv(io.BytesIO(table or b""), keep_default_na=False)
            return features, json.loads(metrics or b"")["stacks"]


def _bar(value: float, largest: float) -> str:
    block = "#" if results.options.ascii_only else "\N{FULL BLOCK}"
    return block * round(BAR_WIDTH * value / largest) if largest > 0 else ""

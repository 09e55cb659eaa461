"""`dedupe --report`: one offline page of the groups and the near misses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from competition.deduplication.near_misses import CAUSES
from competition.errors import InputError
from competition.runtime.files import require_output_file, text_output
from competition.runtime.pages import render_page

OUR_TITLE = b"<title>Groups of duplicate questions</title>"  # as every release has written it

Explainer = Callable[[list[str], list[str]], pd.DataFrame]  # `explained`, for pairs of texts


def require_page_room(path: Path) -> None:
    require_output_file(path, ".html")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if OUR_TITLE not in file.read(1000):
                raise InputError(
                    f"{path}: this program did not write it, and it would be lost. Move it, or "
                    "name another --report."
                )


def write_groups_page(path: Path, rows: pd.DataFrame, explain: Explainer, is_against: bool) -> None:
    """List the groups that lose a row, from the largest down, and then the near misses."""
    has_ids = "id" in rows
    rows = rows.assign(shown_id=rows["id"] if has_ids else range(1, len(rows) + 1))
    shown = rows[rows["group"].isin(rows["group"][~rows["keep"]])].sort_values(
        ["group_size", "group", "keep", "probability"], ascending=[False, True, False, False]
    )
    groups: dict[int, list[dict[Any, Any]]] = {}
    for member in shown.to_dict("records"):
        groups.setdefault(member["group"], []).append(member)
    page = render_page(
        Path(__file__).with_name("groups.html.jinja"),
        groups=groups,
        near_misses=_near_misses(rows, explain, is_against),
        causes=CAUSES,
        id_heading="Id" if has_ids else "Row",
        rows=len(rows),
        dropped=int((~rows["keep"]).sum()),
        threshold=rows.attrs["threshold"],
        is_against=is_against,
        has_match_ids=is_against and "match_id" in rows,
    )
    require_page_room(path)
    with text_output(path) as file:
        file.write(page)


def _near_misses(rows: pd.DataFrame, explain: Explainer, is_against: bool) -> list[Any]:
    """List each pair once, with the likeliest duplicates first."""
    near = rows[rows["similar"] != ""]
    if near.empty:
        return []
    if not is_against:
        others = rows.drop_duplicates("question").set_index("question")
        near = near.assign(
            similar_id=near["similar"].map(others["shown_id"]),
            similar_group=near["similar"].map(others["group"]),
            similar_size=near["similar"].map(others["group_size"]),
        )
        texts = np.sort(near[["question", "similar"]].to_numpy(object), axis=1)
        near = near[~pd.DataFrame(texts).duplicated().to_numpy()]
    found = explain(near["question"].tolist(), near["similar"].tolist())
    near = near.assign(**{str(name): values.to_numpy() for name, values in found.items()})
    return near.sort_values("probability", ascending=False, kind="stable").to_dict("records")

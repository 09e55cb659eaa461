"""`dedupe --report`: one offline page of the groups."""

from pathlib import Path

import jinja2
import pandas as pd

from competition.runtime.files import text_output


def write_groups_page(path: Path, rows: pd.DataFrame, is_against: bool) -> None:
    """List the groups that lose a row, from the largest down."""
    dropped = rows[~rows["keep"]].sort_values(
        ["group_size", "group", "probability"], ascending=[False, True, False]
    )
    groups: dict[int, list[dict[object, object]]] = {}
    for member in dropped[["group", "question", "match", "probability", "merged_by"]].to_dict(
        "records"
    ):
        groups.setdefault(member["group"], []).append(member)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("groups.html.jinja").render(
        groups=groups,
        rows=len(rows),
        dropped=len(dropped),
        threshold=rows.attrs["threshold"],
        is_against=is_against,
    )
    with text_output(path) as file:
        file.write(page)

"""A CSV of pairs for a person to label. Filled in, even in part, it is a training file."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.features.arrays import Array
from competition.reading.layout import OTHER, Layout, Reading
from competition.reading.sources import Source
from competition.reading.tables import read_table
from competition.runtime.files import as_spreadsheet_text, require_output_file, text_output
from competition.runtime.log import inform
from competition.search.links import ScoredLinks

PAIRS = 100
PAIRS_A_QUESTION = 2  # so that one crowded subject cannot fill the file
COLUMNS = {"question1": "question1", "question2": "question2", "label": "is_duplicate"}


def read_review(path: Path) -> pd.DataFrame:
    """Return the rows of an earlier review file that hold an answer or a note."""
    require_output_file(path, ".csv")
    layout = Layout(tuple(COLUMNS), reading=Reading(), keep_others=True)
    blocks = read_table(Source(path), layout) if path.exists() and path.stat().st_size else ()
    parts = [pa.table(block.columns).to_pandas() for block in blocks]
    rows = pd.concat(parts) if parts else pd.DataFrame(columns=list(COLUMNS))
    rows = rows[(rows.drop(columns=["question1", "question2"]) != "").any(axis=1)]
    return rows.rename(columns=lambda name: COLUMNS.get(name, name.removeprefix(OTHER)))


def write_review(
    path: Path, answered: pd.DataFrame, questions: pa.Array, links: ScoredLinks, distance: Array
) -> None:
    """Add the links whose `distance` from the threshold is least to the `answered` rows."""
    known = {frozenset(pair) for pair in answered[["question1", "question2"]].to_numpy()}
    chosen: dict[frozenset[str], list[str]] = {}
    for limit in (PAIRS_A_QUESTION, PAIRS):  # a small collection needs its questions more often
        uses = Counter(text for pair in chosen for text in pair)
        for link in np.argsort(distance, kind="stable")[: 50 * PAIRS + len(known)]:
            pair = [as_spreadsheet_text(questions[side[link]].as_py()) for side in links[:2]]
            is_new = frozenset(pair) not in known and frozenset(pair) not in chosen
            if is_new and len(chosen) < PAIRS and max(uses[text] for text in pair) < limit:
                chosen[frozenset(pair)] = pair
                uses.update(pair)
    added = pd.DataFrame(list(chosen.values()), columns=["question1", "question2"])
    rows = pd.concat([answered, added]).fillna("").map(as_spreadsheet_text)
    with text_output(path) as file:
        rows.to_csv(file, index=False, lineterminator="\n")
    inform(
        f"Added {len(added)} pairs to {path}. Put 1 or 0 under is_duplicate, and then train on "
        f"your answers: qqp --train {path}"
    )

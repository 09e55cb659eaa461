"""What becomes of each of a list's entries, and the same for each of its rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from competition.deduplication.entries import Entries
from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability
from competition.search.collection import Collection

ADDED_COLUMNS = "group keep match probability group_size merged_by similar apart_by".split()


class Verdicts(NamedTuple):
    """`matches` and `similar` are places among the `others`, or -1 where there is none."""

    others: pa.Array  # the list's own questions or, under `--against`, the old list's
    matches: Array  # what stands for each entry: in one list, itself if it is the one kept
    logits: Array  # beside that match
    merged_by: Array  # copy, model, learned or answer
    similar: Array
    apart_by: Array
    threshold_logit: float

    def unasked_matches(self, entries: Entries, is_one_list: bool) -> Array:
        """For each row, return the row that it matches without the user's answer, or -1."""
        matches = entries.first_rows[self.matches] if is_one_list else self.matches
        return np.append(np.where(self.merged_by == "answer", -1, matches), -1)[entries.of_row]


def spread_over_rows(
    collection: Collection,
    entries: Entries,
    verdicts: Verdicts,
    is_against: bool,
    other_ids: pa.Array | None,
) -> pd.DataFrame:
    """Return the user's rows with the added columns. An empty question is a group of its own."""

    def by_row(values: Array, for_empty: object) -> Array:
        return np.append(values, np.array([for_empty], values.dtype))[entries.of_row]

    def texts_at(texts: pa.Array, places: Array) -> list[str]:
        return list(texts.take(pa.array(places, mask=places < 0)).fill_null("").to_pylist())

    matches = by_row(verdicts.matches, -1)
    keep = matches < 0
    groups = pd.factorize(np.where(keep, -1 - np.arange(len(keep)), matches))[0]
    if not is_against:  # the first row that holds a kept question stays
        keep[entries.first_rows[verdicts.matches == np.arange(len(verdicts.matches))]] = True
    matches[keep] = -1

    added = ADDED_COLUMNS if other_ids is None else [*ADDED_COLUMNS, "match_id"]
    rows = collection.rows(added).assign(
        group=groups,
        keep=keep,
        match=texts_at(verdicts.others, matches),
        probability=np.where(keep, np.nan, probability(by_row(verdicts.logits, 0))),
        group_size=np.bincount(groups)[groups],
        merged_by=np.where(keep, "", by_row(verdicts.merged_by, "")),
    )
    if other_ids is not None:
        rows["match_id"] = texts_at(other_ids, matches)
    rows["similar"] = texts_at(verdicts.others, np.where(keep, by_row(verdicts.similar, -1), -1))
    rows["apart_by"] = np.where(keep, by_row(verdicts.apart_by, ""), "").astype(str)
    rows.attrs["threshold"] = float(expit(verdicts.threshold_logit))
    return rows

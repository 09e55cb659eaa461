"""Finds the questions that a review file's rows are about, in a list that may have been edited."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA

from competition.cleaning.details import find_details
from competition.cleaning.sentences import copy_keys
from competition.deduplication.entries import Entries
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.runtime.log import warn

# A text is nearly unchanged after this many edits of a character, or a tenth of its length.
FEW_EDITS, CHARACTERS_AN_EDIT = 2, 10
CHANGED = -3  # the label of a pair that had a 1 before one of its texts changed

Reader = Callable[[pa.Array], pa.Array]  # gives texts as they are compared


class Answers(NamedTuple):
    """Pairs of a list's entries. A question that has left the list is numbered after them."""

    first: Array
    second: Array
    labels: Array  # as in `Review.read`, or CHANGED
    lines: Array  # in the review file

    def take(self, rows: Array) -> "Answers":
        return Answers(*(column[rows] for column in self))

    @property
    def given(self) -> "Answers":
        """Those that say 1 or 0."""
        return self.take(self.labels >= 0)

    def within(self, count: int) -> "Answers":
        """Those whose questions are both among the list's `count` entries."""
        return self.take(np.maximum(self.first, self.second) < count)


def match_answers(entries: Entries, review: pd.DataFrame, read: Reader, source: object) -> Answers:
    """An answer holds in each partition that has its questions. A `source` gets warnings."""
    review = _with_current_texts(entries, review, read)
    changed = review.loc[review["label"] == CHANGED, "line"].tolist()
    named = pa.array([*review["question1"], *review["question2"]], entries.questions.type)
    places: dict[str, dict[int, int]] = defaultdict(dict)  # each text's entry in each partition
    for entry in np.flatnonzero(flags(pc.is_in(entries.questions, named))).tolist():
        places[entries.questions[entry].as_py()][int(entries.partitions[entry])] = entry
    gone: dict[tuple[str, int], int] = {}

    def number(text: str, partition: int) -> int:
        if places[text]:
            return places[text][partition]
        return gone.setdefault((text, partition), len(entries.questions) + len(gone))

    rows = []
    lacking = []
    crossing = []
    for one, other, label, line in review[["question1", "question2", "label", "line"]].to_numpy():
        if places[one] and places[other]:
            partitions = places[one].keys() & places[other].keys()
        else:
            partitions = {*places[one], *places[other]} or {0}
            if label >= 0 and line not in changed:
                lacking.append(line)
        if label == 1 and not partitions:
            crossing.append(line)
        rows += [(number(one, part), number(other, part), label, line) for part in partitions]

    if source and (waiting := _not_answered_again(review)):
        warn(
            f"{source}: {len(waiting):,} answer(s) of 1, the first on line {waiting[0]}, are not "
            "followed, as a text has changed since. The file asks about the new text again."
        )
    if source and lacking:
        warn(
            f"{source}: {len(lacking):,} answer(s), the first on line {lacking[0]}, name a "
            "question that this list lacks. If a spreadsheet has changed its text, restore that."
        )
    if source and crossing:
        warn(
            f"{source}: {len(crossing):,} answer(s) of 1, the first on line {crossing[0]}, are not "
            "followed, as their rows differ in a --same column."
        )
    return Answers(*np.array(rows, np.int64).reshape(-1, 4).T)


def _with_current_texts(entries: Entries, review: pd.DataFrame, read: Reader) -> pd.DataFrame:
    """Restate the answers in the list's own texts.

    Any answer holds for a copy of the text that was shown. A 0 only keeps rows apart, so it also
    follows a small edit. A 1 would drop a question that nobody has seen, so a row is added for the
    edited pair, with the label CHANGED.
    """
    questions = entries.questions.to_pylist()
    gone = list({*review["question1"], *review["question2"]} - set(questions))
    if not gone:
        return review
    with_key = dict(zip(copy_keys(read(entries.questions)).tolist(), questions, strict=True))
    keys = copy_keys(read(pa.array(gone, entries.questions.type))).tolist()
    copies = {text: with_key.get(key) for text, key in zip(gone, keys, strict=True)}
    texts_of_id = _trusted_ids(entries, questions, review)

    def current(text: str, row_id: str, partner: str, label: int) -> tuple[str, bool]:
        """Return what stands for the text now, and whether that is more than a copy of it."""
        if text not in copies or label < 0:
            return copies.get(text) or text, False
        under_id = [now for now in texts_of_id.get(row_id, ()) if now != partner]
        edited = [now for now in under_id if _is_nearly_unchanged(text, now)]
        if label == 0 and edited:
            return edited[0], True
        if copies[text] and (label == 1 or copies[text] != partner):
            return copies[text] or text, False
        if label == 1 and under_id:
            return under_id[0], True
        alike = process.extract(text, questions, scorer=OSA.distance, score_cutoff=FEW_EDITS)
        return next(((now, True) for now, _, _ in alike if now != partner), (text, False))

    rows: list[dict[Any, Any]] = []
    for row in review.to_dict("records"):
        one, one_changed = current(row["question1"], row["id1"], row["question2"], row["label"])
        other, other_changed = current(row["question2"], row["id2"], row["question1"], row["label"])
        now = row | {"question1": one, "question2": other}
        is_outdated = row["label"] == 1 and (one_changed or other_changed)
        rows += [row, now | {"label": CHANGED}] if is_outdated else [now]
    return pd.DataFrame(rows)


def _not_answered_again(review: pd.DataFrame) -> list[int]:
    """Return the lines of the changed pairs that have no new answer."""
    pairs = pd.Series(map(frozenset, review[["question1", "question2"]].to_numpy()), dtype=object)
    labels = review["label"].to_numpy()
    is_waiting = (labels == CHANGED) & ~pairs.isin(set(pairs[labels >= 0])).to_numpy()
    return review["line"][is_waiting].tolist()


def _trusted_ids(
    entries: Entries, questions: list[str], review: pd.DataFrame
) -> dict[str, list[str]]:
    """Return the list's texts by id, or nothing if its rows have been numbered again."""
    if entries.row_ids is None:
        return {}
    texts_of_id = defaultdict(list)
    for row_id, entry in zip(entries.row_ids.to_pylist(), entries.of_row.tolist(), strict=True):
        if row_id and entry >= 0:
            texts_of_id[row_id].append(questions[entry])
    recorded: dict[str, set[str]] = defaultdict(set)
    for side in "12":
        for text, row_id in zip(review[f"question{side}"], review[f"id{side}"], strict=True):
            if row_id in texts_of_id:
                recorded[text].add(row_id)
    for text in recorded.keys() & set(questions):
        if not any(text in texts_of_id[row_id] for row_id in recorded[text]):
            return {}  # this text now stands under another id, and its old id names another text
    return texts_of_id


def _is_nearly_unchanged(old: str, new: str) -> bool:
    limit = max(FEW_EDITS, len(old) // CHARACTERS_AN_EDIT)
    if OSA.distance(old.lower(), new.lower(), score_cutoff=limit) > limit:
        return False
    sequences = find_details(pa.array([old, new], pa.large_string())).sequence
    return bool(sequences[0] == sequences[1])  # another number makes another question

"""A user's answers are facts: pairs marked 1 end in one group, and pairs marked 0 never do."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.cluster.hierarchy import DisjointSet

from competition.features.arrays import Array
from competition.reading.pairs import UNLABELLED
from competition.runtime.log import warn

CONTRADICTIONS_NAMED = 10


class Answers(NamedTuple):
    """Pairs of a list's distinct questions. One that has left the list is numbered after them."""

    first: Array
    second: Array
    labels: Array
    lines: Array  # in the review file

    @classmethod
    def about(cls, questions: pa.Array, review: pd.DataFrame) -> "Answers":
        rows = review[review["label"] != UNLABELLED]
        texts = pa.array([*rows["question1"], *rows["question2"]], questions.type)
        places = pc.index_in(texts, pa.concat_arrays([questions, texts])).to_numpy()
        first, second = places.reshape(2, -1).astype(np.int64)
        return cls(first, second, rows["label"].to_numpy(int), rows["line"].to_numpy(int))


class Groups:
    """Sets of questions that can be joined, unless an answer of 0 stands between them."""

    def __init__(self) -> None:
        self._sets = DisjointSet()
        # For each set's root: the questions to stay apart from, and the lines that say so.
        self._apart: dict[int, dict[int, int]] = defaultdict(dict)

    def root(self, question: int) -> int:
        self._sets.add(question)
        return int(self._sets[question])

    def keep_apart(self, one: int, other: int, line: int) -> None:
        self._apart[self.root(one)][other] = self._apart[self.root(other)][one] = line

    def objection(self, one: int, other: int) -> int | None:
        """Return the line of an answer that keeps these two questions' sets apart, if any does."""
        others, root = self._apart[self.root(one)].items(), self.root(other)
        return next((line for question, line in others if self.root(question) == root), None)

    def join(self, one: int, other: int) -> None:
        roots = self.root(one), self.root(other)
        apart = self._apart.pop(roots[0], {}) | self._apart.pop(roots[1], {})
        self._sets.merge(*roots)
        self._apart[self.root(one)] = apart


def answered_groups(answers: Answers, source: object) -> Groups:
    """Where answers contradict each other, the 0 holds, as a wrong merge loses a question.

    The contradictions are named if there is a `source` to name.
    """
    groups, rows = Groups(), list(zip(*(column.tolist() for column in answers), strict=True))
    problems = []
    for one, other, label, line in rows:
        if not label and one == other:
            problems.append(f"line {line} marks a question as different from itself")
        elif not label:
            groups.keep_apart(one, other, line)
    for one, other, label, line in rows:
        if label and (objection := groups.objection(one, other)) is not None:
            problems.append(f"the 1 on line {line} would join what line {objection} marks 0")
        elif label:
            groups.join(one, other)
    if problems and source:
        warn(
            f"{source}: {len(problems)} answer(s) contradict others, and are not followed: "
            f"{'; '.join(problems[:CONTRADICTIONS_NAMED])}."
        )
    return groups


def kept_with_answers(
    copy_of: Array, kept: Array, logits: Array, answers: Answers, groups: Groups
) -> Array:
    """Return the question kept for each question, once the answers have split and joined groups.

    By the model alone, each question is a copy of `copy_of` and is dropped for `kept`, beside which
    it has these `logits`. Those merges are made again, surest first, unless an answer objects.
    """
    own, named = np.arange(len(kept)), np.append(answers.first, answers.second)
    touched = np.flatnonzero(np.isin(kept, kept[named[named < len(kept)]]))
    is_copy = copy_of[touched] != touched
    for question in touched[np.lexsort((-logits[touched], ~is_copy))].tolist():
        # A copy that an answer parts from its like does not join them by way of the kept question.
        target = int(kept[question] if copy_of[question] == question else copy_of[question])
        if groups.objection(question, target) is None:
            groups.join(question, target)

    # Each group keeps the question that the model alone would have dropped most others for.
    followers = np.bincount(kept, minlength=len(kept)) + (copy_of == own) / 2
    roots = [groups.root(question) for question in touched.tolist()]
    result = kept.copy()
    heads = pd.Series(followers[touched], touched).groupby(np.array(roots, int))
    result[touched] = heads.transform("idxmax").to_numpy(int)
    return result

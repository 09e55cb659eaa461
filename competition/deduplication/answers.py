"""A user's answers are facts: pairs marked 1 end in one group, and pairs marked 0 never do."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph

from competition.deduplication.matching import Answers
from competition.features.arrays import Array
from competition.runtime.log import warn

LINES_NAMED = 10
LARGE_GROUP_ROWS = 5

# Gives the logits of questions beside others, and minus infinity where they may not merge.
Scorer = Callable[[Array, Array], Array]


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
        others = self._apart[self.root(one)].items()
        root = self.root(other)
        return next((line for question, line in others if self.root(question) == root), None)

    def are_apart(self, first: Array, second: Array) -> Array:
        """Does an answer stand between each pair? Only questions in a set are looked at."""
        found = np.zeros(len(first), bool)
        for place in np.flatnonzero(np.isin(first, list(self._sets))).tolist():
            found[place] = self.objection(int(first[place]), int(second[place])) is not None
        return found

    def join(self, one: int, other: int) -> None:
        roots = self.root(one), self.root(other)
        apart = self._apart.pop(roots[0], {}) | self._apart.pop(roots[1], {})
        self._sets.merge(*roots)
        self._apart[self.root(one)] = apart


def answered_groups(answers: Answers, source: object) -> Groups:
    """Where answers contradict each other, the 0 holds, as a wrong merge loses a question.

    The contradictions are named if there is a `source` to name.
    """
    groups = Groups()
    rows = list(zip(*(column.tolist() for column in answers), strict=True))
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
            f"{'; '.join(problems[:LINES_NAMED])}."
        )
    return groups


def split_by_answers(copy_of: Array, kept: Array, answers: Answers, score: Scorer) -> Array:
    """Return `kept` after the answers of 0 have split its groups.

    A question that an answer sends away starts a group of its own. The old group's other questions
    then go with whichever is more like them: that question, or the one that was kept.
    """
    own = np.arange(len(kept))
    groups = answered_groups(answers, source=None)
    refused = _merge_again(copy_of, kept, answers, groups, score)
    result = kept.copy()
    result[refused] = refused
    is_free = (copy_of == own) & (result != own)
    for head in refused[copy_of[refused] == refused].tolist():
        members = np.flatnonzero(is_free & (kept == kept[head]))
        to_head = score(members, np.full_like(members, head))
        result[members[to_head > score(members, result[members])]] = head
    return result[np.where(result == own, own, copy_of)]


def join_by_answers(
    copy_of: Array, kept: Array, answers: Answers, groups: Groups, score: Scorer
) -> Array:
    """Return `kept` after the answers of 1 have joined its groups, and join `groups` likewise."""
    _merge_again(copy_of, kept, answers, groups, score)
    touched = _touched(kept, answers)
    # Each group keeps the question that the model alone would have dropped most others for.
    followers = np.bincount(kept, minlength=len(kept)) + (copy_of == np.arange(len(kept))) / 2
    roots = np.array([groups.root(question) for question in touched.tolist()], int)
    result = kept.copy()
    result[touched] = pd.Series(followers[touched], touched).groupby(roots).transform("idxmax")
    return result


def _touched(kept: Array, answers: Answers) -> Array:
    """Return every question of the groups that an answer names."""
    named = np.append(answers.first, answers.second)
    return np.flatnonzero(np.isin(kept, kept[named[named < len(kept)]]))


def _merge_again(
    copy_of: Array, kept: Array, answers: Answers, groups: Groups, score: Scorer
) -> Array:
    """Make the model's merges in `groups`, best first. Return the questions that a 0 refused."""
    touched = _touched(kept, answers)
    members = touched[kept[touched] != touched]
    is_copy = copy_of[members] != members
    # If the user marked two copies as different, do not reunite them through their group.
    targets = np.where(is_copy, copy_of[members], kept[members])
    refused = []
    for place in np.lexsort((-score(members, targets), ~is_copy)).tolist():
        member, target = int(members[place]), int(targets[place])
        if groups.objection(member, target) is None:
            groups.join(member, target)
        else:
            refused.append(member)
    return np.array(refused, int)


def name_large_joins(kept: Array, row_counts: Array, answers: Answers, source: object) -> None:
    """Name each 1 that alone joins two large groups, as a slip there would lose many rows."""
    ones = answers.take(answers.labels == 1)
    nodes, ends = np.unique([kept[ones.first], kept[ones.second]], return_inverse=True)
    ends = ends.reshape(2, -1)
    sizes = np.bincount(kept, row_counts)[nodes]
    joins = []
    for answer, line in enumerate(ones.lines.tolist()):
        others = np.delete(ends, answer, axis=1)
        links = sparse.coo_array((np.ones(others.shape[1]), tuple(others)), (len(nodes),) * 2)
        components = csgraph.connected_components(links, directed=False)[1]
        sides = components[ends[:, answer]]
        smaller, larger = np.sort(np.bincount(components, sizes)[sides])
        if sides[0] != sides[1] and smaller >= LARGE_GROUP_ROWS:
            joins.append((smaller, f"line {line} ({smaller:.0f} and {larger:.0f} rows)"))
    if joins:
        joins.sort(key=lambda join: -join[0])
        warn(
            f"{source}: in {len(joins)} place(s) a single 1 joins two large groups. Check the "
            f"largest: {'; '.join(text for _, text in joins[:LINES_NAMED])}."
        )

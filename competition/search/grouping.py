"""Sorts distinct questions into groups, in which each has been checked beside the one kept."""

import numpy as np
import pandas as pd

from competition.features.arrays import Array
from competition.features.details import Details, find_details
from competition.models.evaluation.metrics import probability
from competition.search.links import ScoredLinks, groups_at
from competition.search.pair_scores import PairScores

ROUNDS = 4  # in which questions that failed their check may find another group


class Grouping:
    def __init__(self, scores: PairScores, links: ScoredLinks, weights: dict[str, float]) -> None:
        self.scores, self.links, self.weights = scores, links, weights
        self.own = np.arange(len(scores.texts))
        self.details: Details | None = None
        if "details" not in scores.model.preparation.overruled:
            self.details = find_details(scores.retrieved)

    def kept_at(self, cut: float) -> Array:
        """For each question, return the one kept in its place, which may be itself."""
        kept, links = self.own, self.links
        for _ in range(ROUNDS):
            groups = groups_at(len(kept), links, self.scores.dense, self.weights, cut)
            proposed = np.where(kept == self.own, _most_typical(groups, links), kept)
            kept = self._checked(proposed, cut)
            failed = kept != proposed
            if not failed.any():
                break
            links = links.take(failed[links.first] & failed[links.second])
        return self._checked(self._with_loners_joined(kept, cut), cut)

    def _checked(self, kept: Array, cut: float) -> Array:
        """Send away each question whose own score beside the kept one is under the cut."""
        members = np.flatnonzero(kept != self.own)
        logits, is_apart = self.scores.exact(members, kept[members])
        passes = (logits >= cut) & ~is_apart
        if self.details:
            passes &= ~self.details.differ(members, kept[members])
            passes[passes] = _agree(members[passes], kept, self.details.signature)
        checked = self.own.copy()
        checked[members[passes]] = kept[members[passes]]
        return checked

    def _with_loners_joined(self, kept: Array, cut: float) -> Array:
        """A question left alone joins the group whose kept question it is most surely linked to."""
        sizes, scores = np.bincount(kept, minlength=len(kept)), self.links.scores(self.weights)
        ends = np.array([self.links.first, self.links.second])
        (loners, heads), scores = np.hstack([ends, ends[::-1]]), np.tile(scores, 2)
        fitting = np.flatnonzero((sizes[loners] == 1) & (sizes[heads] > 1) & (scores >= cut))
        fitting = fitting[np.argsort(-scores[fitting], kind="stable")]
        best = fitting[np.unique(loners[fitting], return_index=True)[1]]
        joined = kept.copy()
        joined[loners[best]] = heads[best]
        return joined


def _most_typical(groups: Array, links: ScoredLinks) -> Array:
    """For each question, return the one of its group with the strongest links within that group."""
    inside = groups[links.first] == groups[links.second]
    ends = np.append(links.first[inside], links.second[inside])
    strength = np.bincount(ends, np.tile(probability(links.logits[inside]), 2), len(groups))
    return pd.Series(strength.round(4)).groupby(groups).transform("idxmax").to_numpy(int)


def _agree(members: Array, kept: Array, signatures: Array) -> Array:
    """A group has one set of details, so "Where is my order?" cannot join two orders together.

    That is the kept question's set or, if it has none, that of its first member with any.
    """
    of_group = signatures.copy()
    detailed = members[(signatures[members] != 0) & (signatures[kept[members]] == 0)]
    heads, firsts = np.unique(kept[detailed], return_index=True)
    of_group[heads] = signatures[detailed[firsts]]
    return np.asarray((signatures[members] == 0) | (signatures[members] == of_group[kept[members]]))

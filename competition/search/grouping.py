"""Sorts distinct questions into groups, in which each has been checked beside the one kept."""

import numpy as np
import pandas as pd

from competition.features.arrays import Array
from competition.features.details import Details, find_details
from competition.features.sentences import copy_keys
from competition.models.evaluation.metrics import probability
from competition.search.links import ScoredLinks, groups_at
from competition.search.pair_scores import PairScores

# Questions that fail their check are grouped again, at most this many times.
ROUNDS = 4
# A link between copies gets this logit, so that they merge at any threshold.
CERTAIN_LOGIT = 1000.0


class Grouping:
    def __init__(self, scores: PairScores, links: ScoredLinks, weights: dict[str, float]) -> None:
        self.scores, self.weights, self.keys = scores, weights, copy_keys(scores.texts)
        is_copy = self.keys[links.first] == self.keys[links.second]  # whatever the model says
        self.links = links._replace(logits=np.where(is_copy, CERTAIN_LOGIT, links.logits))
        self.own = np.arange(len(scores.texts))
        self.details: Details | None = None
        if "details" not in scores.model.preparation.overruled:
            self.details = find_details(scores.retrieved)

    def kept_at(self, cut: float) -> Array:
        """For each question, return the one kept in its place, which may be itself."""
        kept, links, has_failed = self.own, self.links, np.zeros(len(self.own), bool)
        for _ in range(ROUNDS):
            groups = groups_at(len(kept), links, self.scores.dense, self.weights, cut)
            proposed = np.where(kept == self.own, _most_typical(groups, links, cut), kept)
            kept = self._checked(proposed, cut)
            failed = kept != proposed
            has_failed |= failed
            if not failed.any():
                break
            links = links.take(failed[links.first] & failed[links.second])
        return self._checked(self._rehomed(has_failed, kept, cut), cut)

    def _checked(self, kept: Array, cut: float) -> Array:
        """Send away each question whose own score beside the kept one is under the cut."""
        members = np.flatnonzero(kept != self.own)
        logits, is_apart = self.scores.exact(members, kept[members])
        passes = (logits >= cut) & ~is_apart
        if self.details:
            passes &= ~self.details.differ(members, kept[members])
            # Otherwise "Where is my order?" could gather many orders in one group.
            fullest = _most_detailed(members[passes], kept, self.details)
            passes &= ~self.details.differ(members, fullest[kept[members]])
        passes |= self.keys[members] == self.keys[kept[members]]
        checked = self.own.copy()
        checked[members[passes]] = kept[members[passes]]
        return checked

    def _rehomed(self, has_failed: Array, kept: Array, cut: float) -> Array:
        """A question that failed and is alone joins the kept one to which it links best."""
        sizes, scores = np.bincount(kept, minlength=len(kept)), self.links.scores(self.weights)
        ends = np.array([self.links.first, self.links.second])
        (loners, heads), scores = np.hstack([ends, ends[::-1]]), np.tile(scores, 2)
        fitting = np.flatnonzero(
            has_failed[loners] & (sizes[loners] == 1) & (sizes[heads] > 1) & (scores >= cut)
        )
        fitting = fitting[np.argsort(-scores[fitting], kind="stable")]
        best = fitting[np.unique(loners[fitting], return_index=True)[1]]
        joined = kept.copy()
        joined[loners[best]] = heads[best]
        return joined


def _most_typical(groups: Array, links: ScoredLinks, cut: float) -> Array:
    """For each question, return the one of its group that most others can be dropped for."""
    inside = groups[links.first] == groups[links.second]
    ends = np.append(links.first[inside], links.second[inside])
    logits = links.logits[inside]
    strength = np.bincount(
        ends, np.tile((logits >= cut) + probability(logits) / 10, 2), len(groups)
    )
    return pd.Series(strength.round(5)).groupby(groups).transform("idxmax").to_numpy(int)


def _most_detailed(members: Array, kept: Array, details: Details) -> Array:
    """For each kept question, return the one with the most details among it and its `members`."""
    fullest, counts = np.arange(len(kept)), np.diff(details.offsets)
    fuller = members[counts[members] > counts[kept[members]]]
    fuller = fuller[np.argsort(-counts[fuller], kind="stable")]
    heads, firsts = np.unique(kept[fuller], return_index=True)
    fullest[heads] = fuller[firsts]
    return fullest

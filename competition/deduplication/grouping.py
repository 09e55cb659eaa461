"""Sorts distinct questions into groups, in which each has been checked beside the one kept."""

import numpy as np
import pandas as pd

from competition.cleaning.details import Details, find_details
from competition.cleaning.sentences import copy_keys
from competition.deduplication.judge import Judge
from competition.deduplication.linkage import Links
from competition.deduplication.links import ScoredLinks, groups_at, judged_pairs
from competition.deduplication.pair_scores import PairScores
from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability

# Questions that fail their check are grouped again, at most this many times.
ROUNDS = 4
# A link between copies gets this score, so that they merge at any threshold.
CERTAIN_SCORE = 1000.0


class Grouping:
    def __init__(self, scores: PairScores, links: ScoredLinks, judge: Judge) -> None:
        self.scores = scores
        self.links = links
        self.judge = judge
        self.keys = copy_keys(scores.texts) + scores.partitions
        self.own = np.arange(len(scores.texts))
        is_copy = self.keys[links.first] == self.keys[links.second]  # whatever the model says
        self.link_scores = np.where(is_copy, CERTAIN_SCORE, judge.scores(links))
        # A link counts for a question's claim to be kept, and its probability breaks ties.
        chances = np.where(is_copy, 1, probability(links.logits))
        self.link_strengths = (is_copy | judge.accepts(links)) + chances / 10
        self.details: Details | None = None
        if "details" not in scores.model.preparation.overruled:
            self.details = find_details(scores.retrieved)

    def kept(self) -> Array:
        """For each question, return the one kept in its place, which may be itself."""
        links = self.links
        judge = self.judge
        kept = self.own
        has_failed = np.zeros(len(kept), bool)
        is_open = np.ones(len(links.first), bool)
        for _ in range(ROUNDS):
            scored = Links(links.first[is_open], links.second[is_open], self.link_scores[is_open])
            groups = groups_at(
                len(kept), scored, self.scores.dense, judge.weights, judge.threshold_logit
            )
            typical = _most_typical(groups, scored, self.link_strengths[is_open])
            proposed = np.where(kept == self.own, typical, kept)
            kept = self._checked(proposed)
            failed = kept != proposed
            has_failed |= failed
            if not failed.any():
                break
            is_open &= failed[links.first] & failed[links.second]
        return self._checked(self._rehomed(has_failed, kept))

    def accepts(self, members: Array, heads: Array) -> Array:
        """May each of these questions be dropped for its head?"""
        passes = self.judge.accepts(judged_pairs(self.scores, members, heads))
        if self.details:
            passes &= ~self.details.differ(members, heads)
        return np.asarray(passes | (self.keys[members] == self.keys[heads]))

    def _checked(self, kept: Array) -> Array:
        """Send away each question that may not be dropped for the kept one."""
        members = np.flatnonzero(kept != self.own)
        passes = self.accepts(members, kept[members])
        if self.details:
            # Otherwise "Where is my order?" could gather many orders in one group.
            fullest = _most_detailed(members[passes], kept, self.details)
            is_copy = self.keys[members] == self.keys[kept[members]]
            passes &= is_copy | ~self.details.differ(members, fullest[kept[members]])
        checked = self.own.copy()
        checked[members[passes]] = kept[members[passes]]
        return checked

    def _rehomed(self, has_failed: Array, kept: Array) -> Array:
        """A question that failed and is alone joins the kept one to which it links best."""
        sizes = np.bincount(kept, minlength=len(kept))
        loners = np.append(self.links.first, self.links.second)
        heads = np.append(self.links.second, self.links.first)
        scores = np.tile(self.link_scores, 2)
        is_strong = scores >= self.judge.threshold_logit
        fitting = np.flatnonzero(
            has_failed[loners] & (sizes[loners] == 1) & (sizes[heads] > 1) & is_strong
        )
        fitting = fitting[np.argsort(-scores[fitting], kind="stable")]
        best = fitting[np.unique(loners[fitting], return_index=True)[1]]
        joined = kept.copy()
        joined[loners[best]] = heads[best]
        return joined


def _most_typical(groups: Array, links: Links, strengths: Array) -> Array:
    """For each question, return the one of its group that most others can be dropped for."""
    inside = groups[links.first] == groups[links.second]
    ends = np.append(links.first[inside], links.second[inside])
    strength = np.bincount(ends, np.tile(strengths[inside], 2), len(groups))
    return pd.Series(strength.round(5)).groupby(groups).transform("idxmax").to_numpy(int)


def _most_detailed(members: Array, kept: Array, details: Details) -> Array:
    """For each kept question, return the one with the most details among it and its `members`."""
    fullest = np.arange(len(kept))
    counts = np.diff(details.offsets)
    fuller = members[counts[members] > counts[kept[members]]]
    fuller = fuller[np.argsort(-counts[fuller], kind="stable")]
    heads, firsts = np.unique(kept[fuller], return_index=True)
    fullest[heads] = fuller[firsts]
    return fullest

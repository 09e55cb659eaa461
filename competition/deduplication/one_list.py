"""Groups one list's entries, by the model and by the user's answers."""

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.cleaning.sentences import copy_keys
from competition.deduplication.answers import (
    Groups,
    answered_groups,
    join_by_answers,
    name_large_joins,
    split_by_answers,
)
from competition.deduplication.asking import ask, possible_joins, possible_splits
from competition.deduplication.entries import Entries
from competition.deduplication.grouping import Grouping
from competition.deduplication.ignoring import Ignored
from competition.deduplication.judge import Judge
from competition.deduplication.links import judged_pairs, neighbour_pairs, scored_links
from competition.deduplication.matching import Reader, match_answers
from competition.deduplication.near_misses import causes, nearest_misses
from competition.deduplication.pair_scores import PairScores
from competition.deduplication.review import Review
from competition.deduplication.verdicts import Verdicts
from competition.features.arrays import Array, hash_strings
from competition.runtime.cache import Cache
from competition.search.boilerplate import Boilerplate
from competition.search.dense import Dense
from competition.serving.choice import model_for_language
from competition.serving.model import Model
from competition.serving.search_profile import Method


class OneList:
    """Entries that are read as the same text share one *node*, which is what gets scored."""

    def __init__(
        self,
        entries: Entries,
        model: Model,
        method: Method,
        retriever: str | None,
        threshold: float | None,
        ignored: Ignored,
        review: Review,
        cache: Cache,
    ) -> None:
        self.entries = entries
        self.review = review
        preparation = model.preparation
        self.read: Reader = lambda texts: preparation.cleaned(ignored.removed_from(texts))
        self.cleaned = texts = self.read(entries.questions)
        model = model_for_language(model, texts.unique())
        self.answers = match_answers(entries, review.read(), self.read, review.path).given
        listed = self.answers.within(len(entries.questions))
        learns = threshold is None and len(listed.labels) > 0

        # Nodes are ordered by their own hashes, so that a greeting changes no group.
        keys = hash_strings(texts) + entries.partitions
        _, self.leaders, self.node_of = np.unique(keys, return_index=True, return_inverse=True)
        self.scores = _pair_scores(
            model,
            texts.take(self.leaders),
            entries.partitions[self.leaders],
            method,
            retriever,
            cache,
        )
        self.neighbours = neighbour_pairs(self.scores)
        links = scored_links(self.scores, self.neighbours, with_bm25=method == "both")

        network = self.scores.dense.network if self.scores.dense else None
        judge = self.untaught = Judge.of(model, model.search_profile.grouping(network), threshold)
        if learns:
            ends = self.node_of[listed.first], self.node_of[listed.second]
            judge = judge.taught_by(judged_pairs(self.scores, *ends), listed.labels)
        judge.announce(len(listed.labels))
        self.judge = judge
        self.grouping = Grouping(self.scores, links, judge)

    def verdicts(self) -> Verdicts:
        answers = self.answers
        copy_of = self.leaders[self.node_of]
        by_model = self.leaders[self.grouping.kept()][self.node_of]
        self._split = split = split_by_answers(copy_of, by_model, answers, self._merge_logits)
        groups = answered_groups(answers, self.review.path)
        self._kept = kept = join_by_answers(copy_of, split, answers, groups, self._merge_logits)
        listed = answers.within(len(kept))
        followed = listed.take(kept[listed.first] == kept[listed.second])
        name_large_joins(split, self.entries.row_counts, followed, self.review.path)

        # A question that is kept has a logit beside itself only if several rows hold it.
        shown = np.flatnonzero((kept != np.arange(len(kept))) | (self.entries.row_counts > 1))
        logits = np.zeros(len(kept))
        logits[shown] = self.scores.shown(self.node_of[shown], self.node_of[kept[shown]])
        return Verdicts(
            self.entries.questions,
            kept,
            logits,
            self._merged_by(kept, split),
            *self._near_misses(kept, groups),
            self.untaught.threshold_logit,
        )

    def ask(self) -> None:
        """Add the pairs that teach most to the review file."""
        kept = self._kept
        links = self.grouping.links
        sizes = np.bincount(kept, self.entries.row_counts, len(kept))
        scores = self.judge.scores(links)
        joins = possible_joins(kept[self.leaders], sizes, links, scores, self.scores.dense)
        is_dropped_by_model = (kept == self._split) & (kept != np.arange(len(kept)))
        members = self.leaders[is_dropped_by_model[self.leaders]]
        logits = self._merge_logits(members, kept[members])
        splits = possible_splits(members, kept[members], sizes, logits)
        ask(self.review, self.entries, self.read, joins, splits)

    def _merge_logits(self, members: Array, heads: Array) -> Array:
        ends = self.node_of[members], self.node_of[heads]
        return np.where(self.grouping.accepts(*ends), self.scores.exact(*ends)[0], -np.inf)

    def _merged_by(self, kept: Array, split: Array) -> Array:
        keys = copy_keys(self.cleaned)
        merged_by = np.select([keys == keys[kept], kept == split], ["copy", "model"], "answer")
        if not self.judge.regression:
            return merged_by
        # A merge is `learned` if the model would not have made it without the answers.
        rows = np.flatnonzero(merged_by == "model")
        pairs = judged_pairs(self.scores, self.node_of[rows], self.node_of[kept[rows]])
        merged_by = merged_by.astype(object)
        merged_by[rows[~self.untaught.merges(pairs)]] = "learned"
        return merged_by

    def _near_misses(self, kept: Array, groups: Groups) -> tuple[Array, Array]:
        """Return each kept entry's nearest one in another group, and what separated them."""
        nodes = np.arange(len(self.leaders))  # an answer may have separated the entries of one node
        first, second = np.hstack([self.neighbours, self.neighbours[::-1], [nodes, nodes]])
        heads = np.flatnonzero(kept == np.arange(len(kept)))
        pairs = pd.DataFrame({"node": self.node_of[heads], "head": heads}).merge(
            pd.DataFrame({"node": first, "other": self.leaders[second]})
        )
        pairs = pairs[kept[pairs["other"]] != pairs["head"]]
        heads, others = pairs[["head", "other"]].to_numpy().T
        best = nearest_misses(self.scores, self.node_of[heads], self.node_of[others], heads)
        heads, others = heads[best], others[best]

        similar = np.full(len(kept), -1)
        apart_by = np.full(len(kept), "", object)
        similar[heads] = others
        ends = self.node_of[heads], self.node_of[others]
        apart_by[heads] = causes(self.scores, *ends, groups.are_apart(heads, others))
        return similar, apart_by


def _pair_scores(
    model: Model,
    texts: pa.Array,
    partitions: Array,
    method: Method,
    retriever: str | None,
    cache: Cache,
) -> PairScores:
    retrieved = Boilerplate.learn(texts).strip(texts)
    network = model.search_profile.choose(method, retriever, texts, for_groups=True)
    dense = network and Dense.of(network, retrieved, model.device, cache).with_graph()
    return PairScores(model, texts, retrieved, dense, cache, partitions)

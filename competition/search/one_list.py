"""Groups one list's distinct questions, by the model and by the user's answers."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from competition.features.arrays import Array, hash_strings
from competition.features.sentences import copy_keys
from competition.reading.pairs import UNLABELLED
from competition.runtime.cache import Cache
from competition.runtime.log import inform, warn
from competition.scoring.choice import model_for_language
from competition.scoring.model import Model
from competition.scoring.search_profile import Method
from competition.search.answers import Answers, answered_groups, kept_with_answers
from competition.search.asking import possible_joins, possible_splits, worth_asking
from competition.search.boilerplate import Boilerplate
from competition.search.dense import Dense
from competition.search.grouping import Grouping
from competition.search.links import ScoredLinks, scored_links
from competition.search.pair_scores import PairScores
from competition.search.review import OPEN_PAIRS, extend_review, read_review
from competition.search.threshold import CUTS, supported_cut

ONLY_COPIES = float(CUTS.max())  # a cut above any score of the model for other languages


class Verdicts(NamedTuple):
    """What becomes of each distinct question."""

    groups: Array  # any numbers, from 0
    matches: pa.Array  # the question kept for its group; null if an old list has none
    logits: Array  # beside that one
    merged_by: Array  # copy, model or answer
    cut: float


def default_cut(model: Model) -> float:
    return ONLY_COPIES if model.origin.data == "multilingual" else 0.0


class OneList:
    """Questions that clean to the same text share one *node*, which is what gets scored."""

    def __init__(
        self,
        questions: pa.Array,
        rows: Array,
        model: Model,
        method: Method,
        retriever: str | None,
        cache: Cache,
    ) -> None:
        """`rows` counts the rows that hold each question."""
        self.questions, self.rows = questions, rows
        encoded = model.preparation.cleaned(questions).dictionary_encode()
        # Nodes are ordered by their own hashes, so that wrapping changes no group.
        order = np.argsort(hash_strings(encoded.dictionary))
        texts, self.node_of = encoded.dictionary.take(order), order.argsort()[encoded.indices]
        self.leaders = np.unique(self.node_of, return_index=True)[1]  # a question for each node

        self.model = model = model_for_language(model, texts)
        retrieved = Boilerplate.learn(texts).strip(texts)
        network = model.search_profile.choose(method, retriever, texts, for_groups=True)
        dense = network and Dense.of(network, retrieved, model.device, cache).with_graph()
        self.scores = PairScores(model, texts, retrieved, dense, cache)
        self.links, self.weights = scored_links(self.scores), model.search_profile.grouping(network)

    def verdicts(self, review: pd.DataFrame, cut: float | None, source: object) -> Verdicts:
        answers, node_of = Answers.about(self.questions, review), self.node_of
        is_listed = np.maximum(answers.first, answers.second) < len(node_of)
        if not is_listed.all():
            warn(
                f"{source}: {(~is_listed).sum():,} answer(s), the first on line "
                f"{answers.lines[~is_listed][0]}, name a question that this list lacks. If a "
                "spreadsheet has changed its text, restore that."
            )
        if cut is None:
            cut = self._cut_from(Answers(*(column[is_listed] for column in answers)))
        kept_nodes = Grouping(self.scores, self.links, self.weights).kept_at(cut)
        self._by_model = by_model = self.leaders[kept_nodes][node_of]
        members = np.flatnonzero(kept_nodes[node_of] != node_of)
        self._logits = np.full(len(node_of), np.inf)
        self._logits[members] = self.scores.exact(node_of[members], node_of[by_model[members]])[0]
        groups = answered_groups(answers, source)
        self._kept = kept = kept_with_answers(
            self.leaders[node_of], by_model, self._logits, answers, groups
        )

        # A question that is kept has a logit beside itself only if several rows hold it.
        logits, keys = np.zeros(len(kept)), copy_keys(self.scores.texts)[node_of]
        shown = np.flatnonzero((kept != np.arange(len(kept))) | (self.rows > 1))
        logits[shown] = self.scores.exact(node_of[shown], node_of[kept[shown]])[0]
        merged_by = np.select([keys == keys[kept], kept == by_model], ["copy", "model"], "answer")
        return Verdicts(kept, self.questions.take(kept), logits, merged_by, cut)

    def ask(self, path: Path, encoding: str) -> None:
        """Add the pairs that teach most to the review file, as it stands now."""
        review, kept = read_review(path, encoding), self._kept
        # An open pair may yet be answered with 1, and then settle others.
        hoped = review.assign(label=review["label"].replace(UNLABELLED, 1))
        answered = answered_groups(Answers.about(self.questions, hoped), source=None)
        sizes, scores = np.bincount(kept, self.rows, len(kept)), self.links.scores(self.weights)
        joins = possible_joins(kept[self.leaders], sizes, self.links, scores, self.scores.dense)
        is_dropped_by_model = (kept == self._by_model) & (kept != np.arange(len(kept)))
        members = self.leaders[is_dropped_by_model[self.leaders]]
        splits = possible_splits(members, kept[members], sizes, self._logits[members])
        chosen = islice(worth_asking(joins, splits, answered), OPEN_PAIRS)
        extend_review(
            path, encoding, [tuple(self.questions.take(pair).to_pylist()) for pair in chosen]
        )

    def _cut_from(self, answers: Answers) -> float:
        first, second, count = (
            self.node_of[answers.first],
            self.node_of[answers.second],
            len(answers.labels),
        )
        logits, is_apart = self.scores.exact(first, second)
        answered = ScoredLinks(
            first, second, logits, self.scores.closeness(first, second), is_apart
        )
        start = default_cut(self.model)
        cut = supported_cut(answered, answers.labels, self.links, self.weights, start)
        if cut == ONLY_COPIES == start:
            reason = "Answer some pairs with --review, and they set the threshold."
            if count:
                reason = f"Your {count:,} answers hold, but support no threshold yet."
            warn(
                "In this language, only answers can say which probabilities to trust, so the "
                f"model merges only copies. {reason}"
            )
        elif count:
            moved = "set the threshold to" if cut != start else "leave the threshold at"
            inform(f"Your {count:,} answers {moved} {expit(cut):.3g}.")
        return cut

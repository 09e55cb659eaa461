"""Learns how to weigh the model against the retrievers, by searching for held-out questions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from competition.columns.encoder import EncoderFeatures
from competition.deduplication.linkage import Links, pair_f1
from competition.deduplication.links import groups_at, neighbour_pairs, scored_links
from competition.deduplication.pair_scores import PairScores
from competition.features.arrays import Array
from competition.reading.groups import MIN_FOLD_MEMBERS, Grouped
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.candidates import Candidates, Retrievers
from competition.search.dense import Dense
from competition.serving.model import Model
from competition.serving.search_profile import USUAL_WEIGHTS

THRESHOLD_LOGITS = np.arange(-8, 4.1, 0.5)
GROUPED_ROWS, ROWS_A_GROUP = 3000, 40
FEW_QUESTIONS = 500
FEW_QUESTIONS_WEIGHTS = {"logit": 0.3, "cosine": 20.0, "constant": -12.0}
FEW_QUESTIONS_MARGIN = 1.0
# A grouping scale needs this many pairs of each label.
FEWEST_PAIRS = 10
# Each query gets this many candidates. Those further down hardly bear on the weights.
CANDIDATES = 24
SHORTLIST = 3  # a model's slow sources read this many of those


class KnownAnswers(NamedTuple):
    """A search whose answers are known. `model` has seen none of the `held_out` questions."""

    grouped: Grouped
    held_out: Array
    model: Model
    seed: int


def ranking_weights(
    known: KnownAnswers, count: int, dense: Dense | None
) -> dict[str, dict[str, float]]:
    """The weights for BM25 alone and, given all the questions' vectors, for both retrievers."""
    questions = known.grouped.questions
    groups = known.grouped.groups
    answerable = np.flatnonzero(known.held_out & (np.bincount(groups)[groups] > 1))
    # Pretrained networks read candidates a hundred times slower, so they get fewer queries.
    if any(
        isinstance(one, EncoderFeatures) or one.cutoff == "gate"
        for one in known.model.sources.listed
    ):
        count //= 4
    asked = np.random.default_rng(known.seed).permutation(answerable)[:count]
    if not len(asked):
        return {}
    queries = questions.take(asked)
    vectors = dense.vectors[asked] if dense else None
    each = CANDIDATES // 2 if dense else CANDIDATES
    found = Retrievers(Bm25.build(questions), dense).find(queries, each, vectors, own_rows=asked)
    usual = USUAL_WEIGHTS["dense" if dense else "bm25"]
    found = found.scored(
        queries, questions.take, Boilerplate(), dense, known.model, usual, SHORTLIST
    )
    right = groups[found.rows] == groups[asked, None]
    by_bm25 = (np.arange(right.shape[1]) < each) & (found.signals["bm25"] > 0)  # these come first
    alone = found._replace(supported=found.supported & by_bm25)
    learned = {"bm25": fit_ranking(alone, right, USUAL_WEIGHTS["bm25"])}
    return learned | ({"dense": fit_ranking(found, right, USUAL_WEIGHTS["dense"])} if dense else {})


def fit_ranking(found: Candidates, right: Array, usual: dict[str, float]) -> dict[str, float]:
    """Maximise the softmax's share for the right rows, staying near the usual weights."""
    answered = (right & found.supported).any(axis=1)
    signals = np.stack([found.signals[name][answered] for name in usual], axis=2)
    supported = found.supported[answered]
    right = (right & found.supported)[answered]
    start = np.array(list(usual.values()))

    def loss(factors: Array) -> float:
        scores = signals @ (start * factors)
        among, of_right = (
            logsumexp(np.where(mask, scores, -np.inf), axis=1) for mask in (supported, right)
        )
        return float((among - of_right).sum() + ((factors - 1) ** 2).sum())

    factors = minimize(loss, np.ones(len(start)), bounds=[(0, None)] * len(start)).x
    return dict(zip(usual, (start * factors).round(3).tolist(), strict=True))


def grouping_weights(known: KnownAnswers, dense: Dense | None) -> dict[str, float] | None:
    """Return the weights with which `dedupe`'s default threshold groups known questions best."""
    rows = _rows_to_group(known)
    few = has_few_questions(known.grouped, known.model)
    groups = known.grouped.groups[rows]
    dense = dense and dense.with_vectors(dense.vectors[rows])
    texts = known.grouped.questions.take(rows)
    pair_scores = PairScores(known.model, texts, texts, dense)
    links = scored_links(pair_scores, neighbour_pairs(pair_scores))
    same = groups[links.first] == groups[links.second]
    weights = USUAL_WEIGHTS["grouping"]
    if same.sum() < FEWEST_PAIRS:
        return None
    if dense and few:
        weights = FEW_QUESTIONS_WEIGHTS
    elif dense and (~same).sum() >= FEWEST_PAIRS:
        # Closeness is scaled so that the same penalty suits both.
        fitted = LogisticRegression().fit(np.c_[links.logits, 10 * links.closeness], same)
        values = np.append(fitted.coef_[0] * [1, 10], fitted.intercept_).round(3).tolist()
        weights = dict(zip(weights, values, strict=True))
    scored = Links(links.first, links.second, links.scores(weights))
    scores = [
        pair_f1(groups_at(len(rows), scored, dense, weights, threshold), groups)
        for threshold in THRESHOLD_LOGITS
    ]
    good_thresholds = THRESHOLD_LOGITS[np.array(scores) >= max(scores) - 0.01]
    # A real list has many more subjects to confuse than a few groups do, so err on the strict side.
    best = good_thresholds.max() + FEW_QUESTIONS_MARGIN if few else np.median(good_thresholds)
    return weights | {"constant": weights["constant"] - float(best)}


def has_few_questions(grouped: Grouped, model: Model) -> bool:
    """True for a model that starts from the starter with under 500 questions."""
    return model.origin.from_starter and len(grouped.groups) < FEW_QUESTIONS


def _rows_to_group(known: KnownAnswers) -> Array:
    groups = known.grouped.groups
    if has_few_questions(known.grouped, known.model):
        return np.arange(len(groups))
    rows = np.flatnonzero(known.held_out)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    # F1 counts pairs, so a large group that is held out whole would outweigh all that gave only a
    # fold's fraction of their rows. It gives no more than they do.
    sizes = np.bincount(groups)
    shares = np.ceil(sizes * known.held_out.mean())
    most = np.where(shares > MIN_FOLD_MEMBERS, shares, sizes).clip(max=ROWS_A_GROUP)
    places = pd.Series(rows).groupby(groups[rows]).cumcount().to_numpy()
    return rows[places < most[groups[rows]]][:GROUPED_ROWS]

"""Checks a batch of new questions against a list that is already there."""

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array, look_up
from competition.features.details import find_details
from competition.features.sentences import copy_keys
from competition.runtime.cache import Cache
from competition.search.dense import encode
from competition.search.index_files import Contents
from competition.search.linkage import NEIGHBOURS
from competition.search.links import QUERIES_AT_ONCE, ScoredLinks
from competition.search.pair_scores import PairScores

SHORTLIST = 3  # the model's slow sources read this many of each new question's candidates


def old_matches(
    questions: pa.Array, old: Contents, cut: float, cache: Cache
) -> tuple[Array, Array, Array]:
    """For each cleaned question, return the old row that it duplicates or -1, their logit, and
    whether the two are copies.
    """
    model, dense, count = old.model, old.retrievers.dense, len(questions)
    old_texts = model.preparation.cleaned(old.collection["question"].combine_chunks())
    texts = pa.concat_arrays([questions, old_texts])
    retrieved = old.boilerplate.strip(texts)
    if dense:
        vectors = encode(dense.network, retrieved[:count], dense.device, cache)
        dense = dense.with_vectors(np.vstack([vectors, dense.vectors]))
    scores = PairScores(model, texts, retrieved, dense, cache)

    keys, matches = copy_keys(texts), np.full(count, -1)
    distinct, firsts = np.unique(keys[count:], return_index=True)
    matches = look_up(distinct, firsts, keys[:count], -1)
    is_copy = matches >= 0

    first, second = _candidates(np.flatnonzero(~is_copy), count, old, scores)
    logits, is_apart = scores.exact(first, second)
    if "details" not in model.preparation.overruled:
        used, ends = np.unique([first, second], return_inverse=True)
        is_apart = is_apart | find_details(retrieved.take(used)).differ(*ends.reshape(2, -1))
    links = ScoredLinks(first, second, logits, scores.closeness(first, second), is_apart)
    on_scale = links.scores(model.search_profile.grouping(old.retriever))
    passing = np.flatnonzero((np.minimum(logits, on_scale) >= cut) & ~is_apart)
    passing = passing[np.argsort(-on_scale[passing], kind="stable")]
    best = passing[np.unique(first[passing], return_index=True)[1]]
    matches[first[best]] = second[best] - count

    matched, match_logits = np.flatnonzero(matches >= 0), np.full(count, np.nan)
    match_logits[matched] = scores.exact(matched, count + matches[matched])[0]
    return matches, match_logits, is_copy


def _candidates(asked: Array, count: int, old: Contents, scores: PairScores) -> Array:
    """Return pairs of rows of `scores.texts`, [side, pair]. Its old rows start at `count`."""
    parts = [np.empty((2, 0), int)]
    for start in range(0, len(asked), QUERIES_AT_ONCE):
        rows = asked[start : start + QUERIES_AT_ONCE]
        vectors = scores.dense.vectors[rows] if scores.dense else None
        found = old.retrievers.find(scores.retrieved.take(rows), NEIGHBOURS, vectors)
        ends = np.array([rows[np.nonzero(found.supported)[0]], count + found.rows[found.supported]])
        if old.model.sources.are_slow:
            logits = np.zeros(found.rows.shape)
            logits[found.supported] = scores.quick(*ends)[0]
            found = found._replace(signals=found.signals | {"logit": logits})
            ends = ends[:, (found.ranked(old.weights).argsort(axis=1) < SHORTLIST)[found.supported]]
        parts.append(ends)
    return np.hstack(parts)

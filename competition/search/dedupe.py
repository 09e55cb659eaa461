"""`dedupe`: sorts a list of questions into groups that mean the same."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from competition.errors import InputError
from competition.features.arrays import Array, hash_strings, look_up
from competition.features.tokens import flags
from competition.models.evaluation.metrics import probability
from competition.reading.layout import ColumnNames
from competition.runtime.cache import Cache
from competition.scoring.choice import ModelChoice, choose_model
from competition.scoring.model import Model
from competition.scoring.search_profile import Method
from competition.search.boilerplate import Boilerplate, canonical
from competition.search.collection import as_collection
from competition.search.dense import Dense
from competition.search.links import ScoredLinks, groups_at, scored_links
from competition.search.pair_scores import CandidatePairs
from competition.search.review import read_review, write_review

THRESHOLD = 0.5
ADDED_COLUMNS = ("group", "keep", "match", "probability")


def dedupe(
    questions: Any,
    *,
    model: ModelChoice = None,
    threshold: float = THRESHOLD,
    ids: Iterable[str] | None = None,
    columns: ColumnNames = None,
    retrieval: Method = "auto",
    retriever: str | None = None,
    cache: str | PathLike[str] | None = None,
    review: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Return every row in order, with its `group` and whether it is the one to `keep` from that.

    Any other row has the kept question as its `match`, and the `probability` of that pair. `review`
    names a CSV file for the pairs that are most worth a person's answer.
    """
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    collection = as_collection(questions, ids, columns)
    table = collection.table
    answered = None if review is None else read_review(Path(review))
    model, originals = choose_model(model), table["question"].combine_chunks()

    stripped = Boilerplate.learn(originals).strip(originals)
    leaders, copy_of = _merge_copies(stripped, originals)
    texts, filled = stripped.take(leaders), copy_of >= 0
    kept_row, probabilities = np.arange(len(table)), np.full(len(table), np.nan)
    if filled.any():
        model.check_language(texts)
        encoder = model.search_profile.choose(retrieval, retriever, texts, for_groups=True)
        dense = encoder and Dense.of(encoder, texts, model.device, Cache(cache)).with_graph()
        links, weights = scored_links(texts, model, dense), model.search_profile.grouping(encoder)
        kept = _most_typical(groups_at(len(texts), links, dense, weights, logit(threshold)), links)
        kept_row[filled] = leaders[kept][copy_of[filled]]
        probabilities[filled] = _evidence(texts, kept, links, model, dense)[copy_of[filled]]
        if review is not None and answered is not None:
            doubt = np.abs(links.scores(weights) - logit(threshold))
            write_review(Path(review), answered, originals.take(leaders), links, doubt)

    keep = kept_row == np.arange(len(table))
    result = collection.rows(ADDED_COLUMNS).assign(
        group=pd.factorize(kept_row)[0],
        keep=keep,
        match=pc.if_else(keep, "", originals.take(kept_row)).to_pylist(),
        probability=np.where(keep, np.nan, probabilities),
    )
    has_index = isinstance(questions, pd.DataFrame | pd.Series)
    return result.set_axis(questions.index) if has_index else result


def _merge_copies(texts: pa.Array, originals: pa.Array) -> tuple[Array, Array]:
    """Return a row for each distinct question, and each row's place among those: -1 if empty.

    They are chosen and ordered by their hashes, so that the order of the rows changes nothing.
    """
    rows = np.flatnonzero(flags(pc.not_equal(texts, "")))
    rows = rows[np.argsort(hash_strings(originals)[rows], kind="stable")]
    keys = hash_strings(canonical(texts))[rows]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    copy_of = np.full(len(texts), -1)
    copy_of[rows] = places
    return rows[firsts], copy_of


def _most_typical(groups: Array, links: ScoredLinks) -> Array:
    """For each question, return the one of its group with the strongest links within that group."""
    inside = groups[links.first] == groups[links.second]
    ends = np.append(links.first[inside], links.second[inside])
    strength = np.bincount(ends, np.tile(probability(links.logits[inside]), 2), len(groups))
    return pd.Series(strength.round(5)).groupby(groups).transform("idxmax").to_numpy(int)


def _evidence(
    texts: pa.Array, kept: Array, links: ScoredLinks, model: Model, dense: Dense | None
) -> Array:
    """Return the model's probability for each question and the one kept in its place."""
    count, own = len(texts), np.arange(len(texts))
    keys = (links.first * count + links.second)[links.is_exact]
    order, wanted = np.argsort(keys), np.minimum(own, kept) * count + np.maximum(own, kept)
    logits = look_up(keys[order], links.logits[links.is_exact][order], wanted, np.nan)
    missing = np.flatnonzero(np.isnan(logits) & (kept != own))
    pairs = CandidatePairs.of(texts, missing, kept[missing], dense, model)
    logits[missing] = pairs.logits(model, np.arange(len(missing)))
    return np.where(kept == own, 1.0, probability(logits))  # the kept question's copies are sure

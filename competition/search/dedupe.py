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
from competition.features.arrays import Array, hash_strings
from competition.features.tokens import flags
from competition.models.evaluation.metrics import probability
from competition.reading.layout import ColumnNames
from competition.runtime.cache import Cache
from competition.scoring.choice import ModelChoice, choose_model
from competition.scoring.search_profile import Method
from competition.search.boilerplate import Boilerplate
from competition.search.collection import as_collection
from competition.search.dense import Dense
from competition.search.grouping import Grouping
from competition.search.links import scored_links
from competition.search.pair_scores import PairScores
from competition.search.review import extend_review, read_review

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
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Return every row in order, with its `group` and whether it is the one to `keep` from that.

    Any other row has the kept question as its `match`, and the `probability` of that pair. `review`
    names a CSV file for the pairs that are most worth a person's answer.
    """
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    collection = as_collection(questions, ids, columns, keep_renamed=True)
    table = collection.table
    if review is not None:
        read_review(Path(review), encoding)
    model, originals = choose_model(model, for_list=True), table["question"].combine_chunks()

    cleaned = model.preparation.cleaned(originals)
    leaders, copy_of = _merge_copies(cleaned, originals)
    texts, filled = cleaned.take(leaders), copy_of >= 0
    kept_row, probabilities = np.arange(len(table)), np.full(len(table), np.nan)
    if filled.any():
        model.check_language(texts)
        retrieved = Boilerplate.learn(texts).strip(texts)
        encoder = model.search_profile.choose(retrieval, retriever, texts, for_groups=True)
        dense = encoder and Dense.of(encoder, retrieved, model.device, Cache(cache)).with_graph()
        scores, weights = (
            PairScores(model, texts, retrieved, dense, Cache(cache)),
            model.search_profile.grouping(encoder),
        )
        links = scored_links(scores)
        kept = Grouping(scores, links, weights).kept_at(logit(threshold))
        kept_row[filled] = leaders[kept][copy_of[filled]]
        dropped = kept_row != np.arange(len(table))
        logits, _ = scores.exact(copy_of[dropped], kept[copy_of[dropped]])
        probabilities[dropped] = probability(logits)
        if review is not None:
            doubtful = np.argsort(np.abs(links.scores(weights) - logit(threshold)))[:5000]
            sides = (originals.take(leaders[side[doubtful]]).to_pylist() for side in links[:2])
            extend_review(Path(review), encoding, zip(*sides, strict=True))

    keep = kept_row == np.arange(len(table))
    result = collection.rows(ADDED_COLUMNS).assign(
        group=pd.factorize(kept_row)[0],
        keep=keep,
        match=pc.if_else(keep, "", originals.take(kept_row)).to_pylist(),
        probability=probabilities,
    )
    has_index = isinstance(questions, pd.DataFrame | pd.Series)
    return result.set_axis(questions.index) if has_index else result


def _merge_copies(texts: pa.Array, originals: pa.Array) -> tuple[Array, Array]:
    """Return a row for each distinct question, and each row's place among those: -1 if empty.

    They are chosen and ordered by their hashes, so that the order of the rows changes nothing.
    """
    rows = np.flatnonzero(flags(pc.not_equal(texts, "")))
    rows = rows[np.argsort(hash_strings(originals)[rows], kind="stable")]
    keys = hash_strings(texts)[rows]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    copy_of = np.full(len(texts), -1)
    copy_of[rows] = places
    return rows[firsts], copy_of

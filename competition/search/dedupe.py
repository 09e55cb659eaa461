"""`dedupe`: sorts a list of questions into groups that mean the same."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import logit

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.models.evaluation.metrics import probability
from competition.reading.block import BLOCK_ROWS
from competition.reading.layout import ColumnNames
from competition.runtime.cache import Cache
from competition.runtime.log import progress
from competition.scoring.catalogue import free_names
from competition.scoring.model import Model
from competition.scoring.search_profile import Method
from competition.search.bm25 import Bm25
from competition.search.candidates import Retrievers
from competition.search.collection import as_collection, other_columns
from competition.search.dense import Dense
from competition.search.linkage import NEIGHBOURS, Links, link_groups, row_dots

MIN_CLOSENESS = 0.6  # of a pair worth scoring
MIN_SLOPE = 20  # how fast the logit falls with closeness, where nothing says that it falls faster
THRESHOLD = 0.5
QUERIES_AT_ONCE = 2000


def dedupe(
    questions: Any,
    *,
    model: Model | str | PathLike[str],
    threshold: float = THRESHOLD,
    ids: Iterable[str] | None = None,
    columns: ColumnNames = None,
    retrieval: Method = "auto",
    retriever: str | None = None,
    cache: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Every row in order, with its `group` and whether it is the one to `keep` from that group."""
    table = as_collection(questions, ids, columns)
    model = model if isinstance(model, Model) else Model.load(model)
    rows = _dedupe_table(table, model, threshold, retrieval, retriever, Cache(cache))
    return (
        rows.set_axis(questions.index) if isinstance(questions, pd.DataFrame | pd.Series) else rows
    )


def _dedupe_table(
    table: pa.Table, model: Model, threshold: float, method: Method, name: str | None, cache: Cache
) -> pd.DataFrame:
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    texts = table["question"].combine_chunks()
    filled = flags(pc.not_equal(texts, ""))
    distinct = texts.filter(filled).dictionary_encode()  # exact copies are merged first
    # An empty question duplicates nothing.
    groups, typical = len(texts) + np.arange(len(texts)), np.zeros(len(texts))
    if filled.any():
        found = _groups(distinct.dictionary, model, threshold, method, name, cache)
        groups[filled], typical[filled] = (one[distinct.indices.to_numpy()] for one in found)
    groups = pd.factorize(groups)[0]
    order = np.lexsort((-typical.round(5), groups))
    keep = np.zeros(len(texts), bool)
    keep[order[np.unique(groups[order], return_index=True)[1]]] = True

    own = [role for role in ("id", "question") if role in table.column_names]
    others = other_columns(table)
    names = own + free_names(others, [*own, "group", "keep"], "input_")
    rows = table.select([*own, *others.values()]).rename_columns(names).to_pandas()
    return rows.fillna("").assign(group=groups, keep=keep)


def _groups(
    questions: pa.Array,
    model: Model,
    threshold: float,
    method: Method,
    name: str | None,
    cache: Cache,
) -> tuple[Array, Array]:
    """Each question's group, and how typical of it the question is."""
    retriever = model.search_profile.choose(method, name, questions)
    dense = retriever and Dense.of(retriever, questions, model.device, cache)
    links = scored_links(questions, model, dense)
    weights = model.search_profile.weights("grouping", retriever)
    groups = groups_at(len(questions), links, dense, weights, logit(threshold))
    inside = groups[links.first] == groups[links.second]
    ends = np.append(links.first[inside], links.second[inside])
    return groups, np.bincount(ends, np.tile(probability(links.logits[inside]), 2), len(questions))


def scored_links(questions: pa.Array, model: Model, dense: Dense | None) -> Links:
    """Each question with its nearest others, every such pair once, and the model's logits."""
    count = len(questions)
    ends = np.sort(_neighbours(questions, dense), axis=0)
    first, second = np.divmod(np.unique((ends[0] * count + ends[1])[ends[0] != ends[1]]), count)
    # Neighbours side by side share a block, in which each question is read once.
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    order = np.argsort(np.argsort(csgraph.reverse_cuthill_mckee(graph))[first], kind="stable")
    first, second, logits = first[order], second[order], np.empty(len(order))
    with progress("scoring pairs", len(first)) as advance:
        for start in range(0, len(first), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            logits[block] = model.logits(questions, first[block], second[block])
            advance(len(logits[block]))
    return Links(first, second, logits)


def _neighbours(questions: pa.Array, dense: Dense | None) -> Array:
    """Pairs as [2, pair]. Each question is among its own neighbours."""
    retrievers, parts = Retrievers(None if dense else Bm25.build(questions), dense), []
    with progress("finding candidates", len(questions)) as advance:
        for start in range(0, len(questions), QUERIES_AT_ONCE):
            rows = slice(start, start + QUERIES_AT_ONCE)
            found = retrievers.find(
                questions[rows], NEIGHBOURS + 1, dense.vectors[rows] if dense else None
            )
            near = found.signals["cosine"] >= MIN_CLOSENESS if dense else found.supported
            parts.append([start + np.nonzero(near)[0], found.rows[near]])
            advance(len(near))
    return np.hstack(parts)


def groups_at(
    count: int, links: Links, dense: Dense | None, weights: dict[str, float], cut: float
) -> Array:
    logits = weights["logit"] * links.logits + weights["constant"]
    if not dense:
        return link_groups(count, links._replace(logits=logits), cut, None, 0)
    logits += weights["cosine"] * dense.closeness(
        row_dots(dense.vectors, links.first, links.second)
    )
    slope = max(weights["cosine"], MIN_SLOPE) / (1 - dense.encoder.unrelated_cosine)
    return link_groups(count, links._replace(logits=logits), cut, dense.vectors, slope)

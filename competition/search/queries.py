"""Finds a question's duplicates: BM25 and an encoder retrieve, and the model helps to rank."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, hash_strings
from competition.models.evaluation.metrics import probability
from competition.search.candidates import CANDIDATES
from competition.search.collection import other_columns, questions_of
from competition.search.contents import Contents

QUERIES_AT_ONCE = 500
# A model's slow sources read at least this many candidates, however few are shown.
SHORTEST_SHORTLIST = 3


@dataclass(frozen=True)
class Match:
    question: str
    id: str | None
    probability: float | None  # None without reranking
    fields: dict[str, str] = field(default_factory=dict, hash=False)  # its other columns


def find_matches(
    contents: Contents, asked: pa.Table, top: int, least: float, skip_self: bool, rerank: bool
) -> list[list[Match]]:
    collection, retrievers, _, weights, model, boilerplate = contents
    count = max(top, CANDIDATES // 2 if retrievers.bm25 and retrievers.dense else CANDIDATES)
    queries = model.preparation.cleaned(questions_of(asked))

    def texts_of(rows: Array) -> pa.Array:
        return model.preparation.cleaned(collection["question"].take(rows).combine_chunks())

    found = retrievers.find(boilerplate.strip(queries), count + skip_self)
    if skip_self:
        found = found._replace(supported=found.supported & ~_is_self(asked, collection, found.rows))
    shown = found.supported
    probabilities = np.full(found.rows.shape, None)
    if rerank:
        shortlist = max(top, SHORTEST_SHORTLIST)
        found = found.scored(
            queries, texts_of, boilerplate, retrievers.dense, model, weights, shortlist
        )
        probabilities = probability(found.signals["logit"])
        shown = found.supported & (probabilities >= least)
    places = [order[shown[query, order]][:top] for query, order in enumerate(found.ranked(weights))]
    rows = [found.rows[query, order].tolist() for query, order in enumerate(places)]
    records = _records(collection, sorted(set().union(*rows)))
    return [
        [
            dataclasses.replace(records[row], probability=value, fields=dict(records[row].fields))
            for row, value in zip(rows[query], probabilities[query, order].tolist(), strict=True)
        ]
        for query, order in enumerate(places)
    ]


def _is_self(asked: pa.Table, collection: pa.Table, rows: Array) -> Array:
    """Return whether each candidate, [query, candidate], is the query's own row."""
    used, places = np.unique(rows, return_inverse=True)
    texts = hash_strings(questions_of(collection.take(used)))[places.reshape(rows.shape)]
    same_text = texts == hash_strings(questions_of(asked))[:, None]
    if "id" not in asked.column_names or "id" not in collection.column_names:
        return np.asarray(same_text)
    own_row = pc.index_in(asked["id"], collection["id"]).fill_null(-1).to_numpy()[:, None]
    return np.where(own_row >= 0, rows == own_row, same_text)


def _records(collection: pa.Table, rows: list[int]) -> dict[int, Match]:
    """Make a match of each row. Queries that find one row share its texts."""
    others = other_columns(collection)
    taken = collection.take(pa.array(rows, pa.int64()))
    return {
        row: Match(
            record["question"],
            record.get("id"),
            0.0,
            {name: record[column] or "" for name, column in others.items()},
        )
        for row, record in zip(rows, taken.to_pylist(), strict=True)
    }

"""Finds a question's duplicates: BM25 retrieves candidates, and the model reranks them."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.features.arrays import Array
from competition.models.metrics import probability
from competition.reading.arguments import question_table
from competition.reading.block import cell_text
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.serving.manifest import read_manifest, replaceable_files, saving, write_manifest
from competition.serving.model import Device, Model
from competition.serving.retrieval import Retriever

FORMAT = 1
CANDIDATES = 50
QUERIES_AT_ONCE = 100
# What a candidate's BM25 score, as a share of the best candidate's, adds to the model's logit.
# Chosen by benchmarks/search_weight.py.
BM25_WEIGHT = 16.0


@dataclass(frozen=True)
class Match:
    question: str
    id: str | None
    probability: float


class Index:
    """A searchable collection with its own copy of the model. Get one from `build` or `load`."""

    def __init__(self, collection: pa.Table, retriever: Retriever, model: Model) -> None:
        self._collection, self._retriever, self._model = collection, retriever, model
        self._questions = collection["question"].combine_chunks()
        self._ids = collection["id"].combine_chunks() if "id" in collection.column_names else None

    def __len__(self) -> int:
        return len(self._collection)

    @classmethod
    def build(
        cls,
        questions: Any,
        *,
        model: Model | str | PathLike[str],
        output: str | PathLike[str] | None = None,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
    ) -> "Index":
        """Index texts, or a table's `question` column, and save that in `output` if given."""
        reading = Reading(columns=parse_columns(columns))
        collection = question_table(questions, reading, ("id",) if ids is None else ())
        if ids is not None:
            given = pa.array(map(cell_text, ids), pa.large_string())
            if len(given) != len(collection):
                raise InputError("There must be as many ids as questions.")
            collection = collection.append_column("id", given)
        collection = collection.filter(pc.not_equal(collection["question"], ""))
        if not len(collection):
            raise InputError("There are no questions to index.")
        if output is not None:
            replaceable_files(Path(output), "index")  # refuse before the work, not after
        model = model if isinstance(model, Model) else Model.load(model)
        index = cls(collection, Retriever.build(collection["question"].combine_chunks()), model)
        if output is not None:
            index.save(output)
        return index

    def save(self, folder: str | PathLike[str]) -> None:
        """Write to a new or empty folder, or over an earlier index. Other files there stay."""
        with saving(Path(folder), "index") as draft:
            pq.write_table(self._collection, draft / "questions.parquet")
            self._retriever.save(draft / "bm25")
            write_manifest(draft, "index", FORMAT, {"questions": len(self._collection)})
            self._model._write(draft / "model")  # it has a manifest of its own

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: Device = "auto") -> "Index":
        folder = Path(folder)
        read_manifest(folder, "index", FORMAT)
        model = Model.load(folder / "model", device=device)
        return cls(
            pq.read_table(folder / "questions.parquet"), Retriever.load(folder / "bm25"), model
        )

    def search(
        self, queries: Any, *, top: int = 10, columns: ColumnNames = None
    ) -> list[list[Match]]:
        """The best matches of each query, best first. The order also weighs the BM25 score."""
        if top < 1:
            raise InputError("search takes a top of at least 1.")
        matches = []
        asked = question_table(queries, Reading(columns=parse_columns(columns)))
        for block in asked.to_batches(QUERIES_AT_ONCE) if len(asked) else []:
            found, shares, logits = self._candidates(block["question"], max(top, CANDIDATES))
            best = np.argsort(-(logits + BM25_WEIGHT * shares), axis=1, kind="stable")
            for rows, row_logits, order, share in zip(found, logits, best, shares, strict=True):
                order = order[share[order] > 0][:top]  # the rest share no word with the query
                texts = self._questions.take(rows[order]).to_pylist()
                ids = self._ids.take(rows[order]).to_pylist() if self._ids else [None] * len(texts)
                matches.append(
                    list(map(Match, texts, ids, probability(row_logits[order]).tolist()))
                )
        return matches

    def _candidates(self, queries: pa.Array, count: int) -> tuple[Array, Array, Array]:
        """Rows of the collection, BM25 shares and logits, each [query, candidate]."""
        found, scores = self._retriever.retrieve(queries, count)
        asking = queries.take(np.repeat(np.arange(len(queries)), found.shape[1]))
        logits = self._model._logits(asking, self._questions.take(found.ravel()))
        return found, scores / scores[:, :1].clip(min=1e-9), logits.reshape(found.shape)

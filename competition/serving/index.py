"""Finds a question's duplicates: BM25 and an encoder retrieve, and the model helps to rank."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.models.encoder import Encoder
from competition.models.metrics import probability
from competition.reading.arguments import question_table
from competition.reading.block import TEXT, cell_text
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.runtime.cache import Cache
from competition.serving.bm25 import Bm25
from competition.serving.candidates import CANDIDATES, Finder
from competition.serving.collection import as_collection, other_columns
from competition.serving.dense import Dense, encode
from competition.serving.index_files import Contents, read_index, write_index
from competition.serving.manifest import replaceable_files, saving
from competition.serving.model import Device, Model
from competition.serving.retrieval import Method

QUERIES_AT_ONCE = 500
Folder = str | PathLike[str]


@dataclass(frozen=True)
class Match:
    question: str
    id: str | None
    probability: float
    fields: dict[str, str] = field(default_factory=dict, hash=False)  # its other columns


class Index:
    """A searchable collection with its own copy of the model. Get one from `build` or `load`."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents  # replaced whole, so a search in another thread is undisturbed

    def __len__(self) -> int:
        return len(self._contents.collection)

    @classmethod
    def build(
        cls,
        questions: Any,
        *,
        model: Model | Folder,
        output: Folder | None = None,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
        retrieval: Method = "auto",
        retriever: str | None = None,
        cache: Folder | None = None,
    ) -> "Index":
        """Index texts, or a table's `question` column, and save that in `output` if given."""
        collection = as_collection(questions, ids, columns)
        if output is not None:
            replaceable_files(Path(output), "index")  # refuse before the work, not after
        model = model if isinstance(model, Model) else Model.load(model)
        index = cls._of(
            collection, model, retrieval, retriever, Cache(Path(cache) if cache else None)
        )
        if output is not None:
            index.save(output)
        return index

    @classmethod
    def _of(
        cls, collection: pa.Table, model: Model, method: Method, name: str | None, cache: Cache
    ) -> "Index":
        collection = _without_empty(collection)
        questions = collection["question"].combine_chunks()
        retriever, dense = model._retrieval.choose(method, name, questions), None
        if retriever:
            encoder = Encoder(retriever.weights, model._device)
            dense = Dense.build(encoder, encode(encoder, questions, cache))
        finder = Finder(None if method == "dense" else Bm25.build(questions), dense)
        weights = model._retrieval.weights("dense" if dense else "bm25", retriever)
        return cls(Contents(collection, finder, retriever, weights, model))

    @classmethod
    def load(cls, folder: Folder, *, device: Device = "auto") -> "Index":
        return cls(read_index(Path(folder), device))

    def save(self, folder: Folder) -> None:
        """Write to a new or empty folder, or over an earlier index. Other files there stay."""
        with saving(Path(folder), "index") as draft:
            write_index(draft, self._contents)

    def add(
        self, questions: Any, *, ids: Iterable[str] | None = None, columns: ColumnNames = None
    ) -> None:
        """Extend the index in memory. Only the new questions are encoded. `save` keeps them."""
        self._add(as_collection(questions, ids, columns), Cache(None))

    def _add(self, added: pa.Table, cache: Cache) -> None:
        added, old, dense = (
            _without_empty(added),
            self._contents.collection,
            self._contents.finder.dense,
        )
        if ("id" in added.column_names) != ("id" in old.column_names):
            raise InputError("The new questions must have ids if the index has, and only then.")
        for taken in (
            added["id"].filter(pc.is_in(added["id"], old["id"]))[:1] if self._has_ids else ()
        ):
            raise InputError(f"The id {taken.as_py()!r} is in the index already. Remove it first.")
        if dense:
            vectors = encode(dense.encoder, added["question"].combine_chunks(), cache)
            dense = Dense.build(dense.encoder, np.vstack([dense.vectors, vectors]), earlier=dense)
        self._replace(pa.concat_tables([old, added], promote_options="default"), dense)

    def remove(self, ids: Iterable[str]) -> None:
        """Take the questions with these ids out of the index in memory. `save` keeps the change."""
        old, dense = self._contents.collection, self._contents.finder.dense
        if isinstance(ids, str) or not self._has_ids:
            raise InputError("remove takes a list of ids, and an index that was built with ids.")
        gone = pa.array(map(cell_text, ids), TEXT)
        for missing in gone.filter(pc.invert(pc.is_in(gone, old["id"])))[:1]:
            raise InputError(f"The id {missing.as_py()!r} is not in the index.")
        kept = ~flags(pc.is_in(old["id"], gone).combine_chunks())
        collection = _without_empty(old.filter(kept))
        self._replace(collection, dense and Dense.build(dense.encoder, dense.vectors[kept]))

    def _replace(self, collection: pa.Table, dense: Dense | None) -> None:
        # Every word's weight depends on the whole collection, so BM25 is built again.
        bm25 = self._contents.finder.bm25 and Bm25.build(collection["question"].combine_chunks())
        self._contents = self._contents._replace(
            collection=collection.combine_chunks(), finder=Finder(bm25, dense)
        )

    @property
    def _has_ids(self) -> bool:
        return "id" in self._contents.collection.column_names

    def search(
        self,
        queries: Any,
        *,
        top: int = 10,
        min_probability: float = 0.0,
        columns: ColumnNames = None,
    ) -> list[list[Match]]:
        """Up to `top` matches of each query, best first. The order weighs the retrievers too."""
        if top < 1:
            raise InputError("search takes a top of at least 1.")
        collection, finder, _, weights, model = self._contents
        count = max(top, CANDIDATES // 2 if finder.bm25 and finder.dense else CANDIDATES)
        asked = question_table(queries, Reading(columns=parse_columns(columns)))
        questions, matches = collection["question"].chunk(0), []
        for block in asked.to_batches(QUERIES_AT_ONCE) if len(asked) else []:
            texts = block["question"]
            found = finder.find(texts, count).scored(texts, questions, model._logits)
            probabilities = probability(found.signals["logit"])
            shown = found.supported & (probabilities >= min_probability)
            for query, order in enumerate(found.ranked(weights)):
                order = order[shown[query, order]][:top]
                matches.append(
                    _matches(collection.take(found.rows[query, order]), probabilities[query, order])
                )
        return matches


def _matches(rows: pa.Table, probabilities: Array) -> list[Match]:
    others = other_columns(rows)
    return [
        Match(
            row["question"],
            row.get("id"),
            value,
            {name: row[column] or "" for name, column in others.items()},
        )
        for row, value in zip(rows.to_pylist(), probabilities.tolist(), strict=True)
    ]


def _without_empty(collection: pa.Table) -> pa.Table:
    collection = collection.filter(pc.not_equal(collection["question"], ""))
    if not len(collection):
        raise InputError("There would be no questions to index.")
    return collection.combine_chunks()

"""Finds a question's duplicates: BM25 and an encoder retrieve, and the model helps to rank."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array, hash_strings
from competition.features.tokens import flags
from competition.models.evaluation.metrics import probability
from competition.models.interface import ModelError
from competition.reading.block import TEXT, cell_text
from competition.reading.layout import OTHER, ColumnNames, Layout, Reading, parse_columns
from competition.reading.questions import question_table
from competition.runtime.cache import Cache
from competition.runtime.folders import sole_writer
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.candidates import CANDIDATES, Retrievers
from competition.search.collection import as_collection, other_columns
from competition.search.dense import Dense, encode
from competition.search.index_files import Contents, index_files, read_index, stored_collection
from competition.serving.choice import ModelChoice, choose_model, model_for_language
from competition.serving.manifest import load_stored, replaceable_files, save_stored
from competition.serving.model import Device
from competition.serving.search_profile import Method

QUERIES_AT_ONCE = 500
# A model's slow sources read at least this many candidates, however few are shown.
SHORTEST_SHORTLIST = 3
Folder = str | PathLike[str]


@dataclass(frozen=True)
class Match:
    question: str
    id: str | None
    probability: float | None  # None without reranking
    fields: dict[str, str] = field(default_factory=dict, hash=False)  # its other columns


class Index:
    """A searchable collection with its own copy of the model. Get one from `build` or `load`."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents  # replaced whole, so a search in another thread is undisturbed
        self._removed: list[pa.Table] = []  # the rows that each call of `remove` took out
        self._removals_saved: dict[Path, int] = {}  # how many of those each folder has had

    def __len__(self) -> int:
        return len(self.contents.collection)

    @classmethod
    def build(
        cls,
        questions: Any,
        *,
        model: ModelChoice = None,
        output: Folder | None = None,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
        retrieval: Method = "auto",
        retriever: str | None = None,
        cache: Folder | None = None,
        replace: bool = False,
    ) -> "Index":
        """Index texts, or a table's `question` column, and save that in `output` if given."""
        collection = as_collection(questions, ids, columns).indexable()
        if output is not None:
            require_room(Path(output), [collection], replace)  # before the work, not after
        model = choose_model(model, for_list=True)
        cleaned = model.preparation.cleaned(_questions(collection))
        model = model_for_language(model, cleaned)
        boilerplate = Boilerplate.learn(cleaned)
        texts = boilerplate.strip(cleaned)
        encoder = model.search_profile.choose(retrieval, retriever, texts)
        dense = encoder and Dense.of(encoder, texts, model.device, Cache(cache)).with_graph()
        retrievers = Retrievers(None if retrieval == "dense" else Bm25.build(texts), dense)
        weights = model.search_profile.ranking(encoder)
        index = cls(Contents(collection, retrievers, encoder, weights, model, boilerplate))
        if output is not None:
            index.save(output, replace=replace)
        return index

    @classmethod
    def load(cls, folder: Folder, *, device: Device = "auto") -> "Index":
        try:
            return cls(read_index(load_stored(Path(folder), "index"), Path(folder), device))
        except ModelError as error:
            raise InputError(f"{folder}: the retriever cannot be loaded: {error}.") from error

    @classmethod
    @contextmanager
    def editing(cls, folder: Folder, *, device: Device = "auto") -> Iterator["Index"]:
        """Load an index to change it, and then save it. Other writers wait meanwhile."""
        if not replaceable_files(Path(folder), "index"):
            raise InputError(f"{folder}: no index here. Check --output, or build the index first.")
        with sole_writer(Path(folder)):
            index = cls.load(folder, device=device)
            yield index
            index.save(folder)

    def save(self, folder: Folder, *, replace: bool = False) -> None:
        """Write to a new or empty folder, or over an earlier index. Other files there stay.

        Stored questions that this index lacks would vanish. Unless `remove` took them out, that
        is refused without `replace`.
        """
        folder = Path(folder)
        contents = self.contents
        replaceable_files(folder, "index")
        with sole_writer(folder):
            removed = self._removed[self._removals_saved.get(folder.resolve(), 0) :]
            require_room(folder, [contents.collection, *removed], replace)
            save_stored(index_files(contents), folder, "index")
            self._removals_saved[folder.resolve()] = len(self._removed)

    def add(
        self,
        questions: Any,
        *,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
        cache: Folder | None = None,
    ) -> None:
        """Extend the index in memory. Only the new questions are encoded. `save` keeps them."""
        added = as_collection(questions, ids, columns).indexable()
        old = self.contents.collection
        if ("id" in added.column_names) != ("id" in old.column_names):
            raise InputError("The new questions must have ids if the index has, and only then.")
        taken = added["id"].filter(pc.is_in(added["id"], old["id"])) if self.has_ids else []
        if len(taken):
            raise InputError(
                f"The id {taken[0].as_py()!r} is in the index already. Take it out first, "
                "with --remove."
            )
        self._replace(pa.concat_tables([old, added], promote_options="default"), Cache(cache))

    def remove(self, ids: Iterable[str]) -> None:
        """Take out the questions with these ids or, in an index without ids, with these texts.

        This changes the index in memory, and `save` keeps the change.
        """
        old = self.contents.collection
        if isinstance(ids, str):
            raise InputError("remove takes a list of ids, not one text.")
        key = "id" if self.has_ids else "question"
        keys = pa.array(map(cell_text, ids), TEXT)
        missing = keys.filter(pc.invert(pc.is_in(keys, old[key])))
        if len(missing):
            raise InputError(f"The {key} {missing[0].as_py()!r} is not in the index.")
        kept = ~flags(pc.is_in(old[key], keys).combine_chunks())
        if not kept.any():
            raise InputError("That would leave the index empty. Delete its folder instead.")
        self._replace(old.filter(kept), Cache(None))
        self._removed.append(old.filter(~kept))

    def _replace(self, collection: pa.Table, cache: Cache) -> None:
        """Boilerplate and BM25's weights depend on the whole collection. Vectors are reused."""
        old = self.contents
        preparation = self.contents.model.preparation
        cleaned = preparation.cleaned(_questions(collection))
        boilerplate = Boilerplate.learn(cleaned)
        texts = boilerplate.strip(cleaned)
        dense = old.retrievers.dense
        if dense and dense.is_stale:
            dense = Dense.of(dense.network, texts, dense.device, cache).with_graph()
        elif dense:
            old_texts = old.boilerplate.strip(preparation.cleaned(_questions(old.collection)))
            places = pc.index_in(texts, old_texts).fill_null(-1).to_numpy()
            vectors = dense.vectors[places]
            if (places < 0).any():
                vectors[places < 0] = encode(
                    dense.network, texts.filter(places < 0), dense.device, cache
                )
            dense = dense.with_vectors(vectors).with_graph()
        self.contents = old._replace(
            collection=collection.combine_chunks(),
            retrievers=Retrievers(old.retrievers.bm25 and Bm25.build(texts), dense),
            boilerplate=boilerplate,
        )

    @property
    def has_ids(self) -> bool:
        return "id" in self.contents.collection.column_names

    def search(
        self,
        queries: Any,
        *,
        top: int = 10,
        min_probability: float = 0.0,
        skip_self: bool = False,
        rerank: bool = True,
        columns: ColumnNames = None,
    ) -> list[list[Match]]:
        """Return up to `top` matches of each query, best first by the model and the retrievers.

        `skip_self` leaves out the row with the query's id or, if there is none, with its text.
        Without `rerank`, the retrievers alone rank: that is quick, and gives no probability.
        """
        if top < 1:
            raise InputError("search takes a top of at least 1.")
        if min_probability and not rerank:
            raise InputError("Without reranking there is no probability, so no least one.")
        contents = self.contents
        reading = Reading(columns=parse_columns(columns))
        asked = question_table(
            queries, Layout(("question",), ("id",) if skip_self else (), reading)
        )
        return [
            matches
            for start in range(0, len(asked), QUERIES_AT_ONCE)
            for matches in _search(
                contents,
                asked.slice(start, QUERIES_AT_ONCE),
                top,
                min_probability,
                skip_self,
                rerank,
            )
        ]


def _search(
    contents: Contents, asked: pa.Table, top: int, least: float, skip_self: bool, rerank: bool
) -> list[list[Match]]:
    collection, retrievers, _, weights, model, boilerplate = contents
    count = max(top, CANDIDATES // 2 if retrievers.bm25 and retrievers.dense else CANDIDATES)
    queries = model.preparation.cleaned(_questions(asked))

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
    texts = hash_strings(_questions(collection.take(used)))[places.reshape(rows.shape)]
    same_text = texts == hash_strings(_questions(asked))[:, None]
    if "id" not in asked.column_names or "id" not in collection.column_names:
        return np.asarray(same_text)
    own_row = pc.index_in(asked["id"], collection["id"]).fill_null(-1).to_numpy()[:, None]
    return np.where(own_row >= 0, rows == own_row, same_text)


def _questions(table: pa.Table) -> pa.Array:
    return table["question"].combine_chunks()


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


def require_room(folder: Path, accounted_for: list[pa.Table], replace: bool) -> None:
    """Refuse a folder that is not ours, or that has rows or columns which these tables lack."""
    is_index = replaceable_files(folder, "index")
    stored = stored_collection(folder) if is_index and not replace else None
    if stored is None:
        return
    filled = [
        {name for name in one.column_names if _has_text(one[name])}
        for one in (stored, *accounted_for)
    ]
    if dropped := sorted(name.removeprefix(OTHER) for name in filled[0].difference(*filled[1:])):
        raise InputError(
            f"{folder}: the stored column(s) {', '.join(dropped)} would vanish. Include them, or "
            "use --add to extend the index. To discard them, use --replace (replace=True)."
        )
    with_ids = all("id" in table.column_names for table in (stored, *accounted_for))

    names = ["question", "id"] if with_ids else ["question"]

    def counts(*tables: pa.Table) -> pd.Series:
        rows = pa.concat_tables(one.select(names) for one in tables)
        keys = pd.util.hash_pandas_object(rows.to_pandas(), index=False)
        return keys.value_counts()

    lost = int(counts(stored).sub(counts(*accounted_for), fill_value=0).clip(lower=0).sum())
    if lost:
        raise InputError(
            f"{folder}: {lost:,} of the {len(stored):,} questions stored here would vanish. To "
            "keep them, use --add (in Python: load the index again, add and save). To discard "
            "them, use --replace (replace=True)."
        )


def _has_text(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.not_equal(column, "")).as_py())

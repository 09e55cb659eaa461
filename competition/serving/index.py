"""Finds a question's duplicates: BM25 retrieves candidates, and the model reranks them."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.files import require_replaceable, require_writable, whole
from competition.reading.pairs import questions_from_python
from competition.serving.manifest import read_manifest, write_manifest
from competition.serving.model import Device, Model
from competition.serving.retrieval import Retriever
from features.arrays import Array
from models.metrics import probability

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
        self._questions = collection["question"].combine_chunks()
        self._ids = collection["id"].combine_chunks() if "id" in collection.column_names else None
        self._retriever, self._model = retriever, model

    @classmethod
    def build(
        cls,
        questions: Iterable[str],
        *,
        model: str | PathLike[str],
        output: str | PathLike[str],
        ids: Iterable[str] | None = None,
    ) -> "Index":
        """Index the questions into the folder `output`, with the `model/` folder of a run."""
        columns = {"question": questions_from_python(questions)}
        if ids is not None:
            columns["id"] = pa.array(map(str, ids), pa.large_string())
            if len(columns["id"]) != len(columns["question"]):
                raise InputError("There must be as many ids as questions.")
        return build_index(pa.table(columns), Path(model), Path(output))

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: Device = "auto") -> "Index":
        folder = Path(folder)
        read_manifest(folder, "index", FORMAT)
        model = Model.load(folder / "model", device=device)
        return cls(
            pq.read_table(folder / "questions.parquet"), Retriever.load(folder / "bm25"), model
        )

    def search(self, queries: Iterable[str], *, top: int = 10) -> list[list[Match]]:
        """The best matches of each query, best first. The order also weighs the BM25 score."""
        if isinstance(queries, str) or top < 1:
            raise InputError("search takes a list of questions, and a top of at least 1.")
        queries, matches = iter(queries), []
        while block := list(islice(queries, QUERIES_AT_ONCE)):
            found, shares, logits = self._candidates(
                questions_from_python(block), max(top, CANDIDATES)
            )
            best = np.argsort(-(logits + BM25_WEIGHT * shares), axis=1, kind="stable")[:, :top]
            for rows, row_logits, order in zip(found, logits, best, strict=True):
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


def build_index(collection: pa.Table, model: Path, output: Path) -> Index:
    if not len(collection):
        raise InputError("There are no questions to index.")
    require_replaceable(output, "index.json")
    require_writable(output.absolute().parent)
    loaded = Model.load(model)
    retriever = Retriever.build(collection["question"].combine_chunks())
    with whole(output) as draft:
        draft.mkdir()
        pq.write_table(collection, draft / "questions.parquet")
        retriever.save(draft / "bm25")
        # The model has a manifest of its own, so it is copied after the index's is written.
        write_manifest(draft, "index", FORMAT, {"questions": len(collection)})
        (draft / "model").mkdir()
        for path in filter(Path.is_file, model.iterdir()):
            shutil.copyfile(path, draft / "model" / path.name)
    return Index(collection, retriever, loaded)

"""An index's folder: its questions, its retrievers and a copy of the model."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from competition.models.pretrained.network import Pretrained
from competition.runtime.array_files import from_npy, from_safetensors, to_npy, to_safetensors
from competition.runtime.folders import read_committed
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.candidates import Retrievers
from competition.search.dense import Dense
from competition.serving.manifest import Files, damaged, files_under, with_manifest, within
from competition.serving.model import Model

QUESTIONS = "questions.parquet"
BOILERPLATE = "boilerplate.npy"  # absent before format 3
OWN_RETRIEVER = "retriever.safetensors"  # absent where the model's retriever serves
FORMAT_1_WEIGHTS = {"logit": 1.0, "bm25": 16.0}


class Contents(NamedTuple):
    collection: pa.Table
    retrievers: Retrievers
    retriever: Pretrained | None
    weights: dict[str, float]
    model: Model
    boilerplate: Boilerplate  # the retrievers read the questions without it


def index_files(contents: Contents) -> Files:
    collection, retrievers, retriever, weights, model, boilerplate = contents
    table = io.BytesIO()
    pq.write_table(collection, table)
    files = {QUESTIONS: table.getvalue(), BOILERPLATE: to_npy(boilerplate.hashes)}
    if retrievers.bm25:
        files |= within("bm25", retrievers.bm25.to_files())
    if retrievers.dense:
        files |= retrievers.dense.to_files()
    if retriever and retriever is not model.search_profile.retriever:
        files[OWN_RETRIEVER] = to_safetensors(retriever.weights)
    description = {
        "questions": len(collection),
        "weights": weights,
        "boilerplate_characters": boilerplate.fewest_characters,
        "retriever": retriever and retriever.name,
        "stale_vectors": bool(retrievers.dense and retrievers.dense.is_stale),
    }
    return with_manifest("index", description, files) | within("model", model.to_files())


def read_index(files: Files, folder: Path, device: str) -> Contents:
    manifest = json.loads(files["index.json"])
    model = Model.from_files(files_under("model", files), folder / "model", device)
    retriever = model.search_profile.retriever if manifest.get("retriever") else None
    if OWN_RETRIEVER in files:
        retriever = Pretrained(manifest["retriever"], from_safetensors(files[OWN_RETRIEVER]))
    is_stale = manifest.get("stale_vectors", model.preparation.cleans)  # absent before format 5
    dense = retriever and Dense.from_files(files, retriever, model.device, is_stale)
    bm25 = Bm25.from_files(files_under("bm25", files)) if "bm25/stems.npy" in files else None
    weights = manifest.get("weights", FORMAT_1_WEIGHTS)
    boilerplate = Boilerplate()
    if BOILERPLATE in files:  # format 3 made its vectors without even the shortest boilerplate
        boilerplate = Boilerplate(
            from_npy(files[BOILERPLATE]), manifest.get("boilerplate_characters", 0)
        )
    return Contents(
        _table(files[QUESTIONS]), Retrievers(bm25, dense), retriever, weights, model, boilerplate
    )


def stored_collection(folder: Path) -> pa.Table | None:
    """Read only the questions of the index in this folder, if there is one."""
    content = read_committed(folder, QUESTIONS)
    try:
        return None if content is None else _table(content)
    except (pa.ArrowException, OSError) as error:
        raise damaged(folder / QUESTIONS, "index") from error


def _table(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read().combine_chunks()

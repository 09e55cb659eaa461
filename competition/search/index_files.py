"""An index's folder: its questions, its retrievers and a copy of the model."""

import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.models.pretrained.network import Pretrained
from competition.reading.layout import OTHER
from competition.runtime.array_files import from_npy, from_safetensors, to_npy, to_safetensors
from competition.runtime.folders import read_committed
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.candidates import Retrievers
from competition.search.contents import Contents
from competition.search.dense import Dense
from competition.serving.manifest import (
    Files,
    damaged,
    files_under,
    replaceable_files,
    with_manifest,
    within,
)
from competition.serving.model import Model

QUESTIONS = "questions.parquet"
BOILERPLATE = "boilerplate.npy"  # absent before format 3
OWN_RETRIEVER = "retriever.safetensors"  # absent where the model's retriever serves
FORMAT_1_WEIGHTS = {"logit": 1.0, "bm25": 16.0}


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


def _stored_collection(folder: Path) -> pa.Table | None:
    """Read only the questions of the index in this folder, if there is one."""
    content = read_committed(folder, QUESTIONS)
    try:
        return None if content is None else _table(content)
    except (pa.ArrowException, OSError) as error:
        raise damaged(folder / QUESTIONS, "index") from error


def _table(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read().combine_chunks()


def require_room(folder: Path, accounted_for: list[pa.Table], replace: bool) -> None:
    """Refuse a folder that is not ours, or that has rows or columns which these tables lack."""
    is_index = replaceable_files(folder, "index")
    stored = _stored_collection(folder) if is_index and not replace else None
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

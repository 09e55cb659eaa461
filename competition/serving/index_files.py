"""An index's folder: its questions, its retrievers and a copy of the model."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file

from competition.models.encoder import Encoder
from competition.runtime.cache import to_safetensors
from competition.serving.bm25 import Bm25
from competition.serving.candidates import Finder
from competition.serving.dense import Dense
from competition.serving.encoders import Pretrained
from competition.serving.manifest import read_manifest, write_manifest
from competition.serving.model import Device, Model

FORMAT = 2
FORMAT_1_WEIGHTS = {"logit": 1.0, "bm25": 16.0}
OWN_RETRIEVER = "retriever.safetensors"  # absent where the model's serves


class Contents(NamedTuple):
    collection: pa.Table
    finder: Finder
    retriever: Pretrained | None
    weights: dict[str, float]
    model: Model


def write_index(folder: Path, contents: Contents) -> None:
    collection, finder, retriever, weights, model = contents
    pq.write_table(collection, folder / "questions.parquet")
    if finder.bm25:
        finder.bm25.save(folder / "bm25")
    if finder.dense:
        finder.dense.save(folder)
    if retriever and retriever is not model._retrieval.retriever:
        (folder / OWN_RETRIEVER).write_bytes(to_safetensors(retriever.weights))
    described = {"weights": weights, "retriever": retriever and retriever.name}
    write_manifest(folder, "index", FORMAT, {"questions": len(collection)} | described)
    model._write(folder / "model")  # it has a manifest of its own


def read_index(folder: Path, device: Device) -> Contents:
    manifest = read_manifest(folder, "index", FORMAT)
    model, files = Model.load(folder / "model", device=device), manifest["files"]
    retriever, dense = model._retrieval.retriever if manifest.get("retriever") else None, None
    if OWN_RETRIEVER in files:
        weights = dict(sorted(load_file(folder / OWN_RETRIEVER).items()))
        retriever = Pretrained(manifest["retriever"], weights)
    if retriever:
        encoder = Encoder(retriever.weights, model._device)
        dense = Dense.load(folder, encoder, has_graph="graph.usearch" in files)
    bm25 = Bm25.load(folder / "bm25") if "bm25/stems.npy" in files else None
    collection = pq.read_table(folder / "questions.parquet").combine_chunks()
    ranking = manifest.get("weights", FORMAT_1_WEIGHTS)
    return Contents(collection, Finder(bm25, dense), retriever, ranking, model)

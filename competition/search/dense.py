"""Questions as an encoder's vectors, and the nearest of them to a query."""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from competition.columns.source import KnownVectors
from competition.features.arrays import hash_strings
from competition.models.interface import Array
from competition.models.pretrained.encoder import Encoder
from competition.models.pretrained.network import Pretrained
from competition.runtime.array_files import from_npy, to_npy
from competition.runtime.cache import Cache, cache_key
from competition.runtime.code_digests import code_digest
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.serving.manifest import Files

BLOCK_ROWS = 2000
EXACT_ROWS = 50_000  # a larger collection is searched through a graph
SCORES_AT_ONCE = 25_000_000
_one_search_at_a_time = threading.Lock()  # USearch's searches share its buffers


def encode(network: Pretrained, questions: pa.Array, device: str, cache: Cache) -> Array:
    """Return unit vectors, rounded as stored.

    The cache keeps them in blocks, with their texts' hashes. So a stop loses little, and a list
    that has grown costs only its new questions.
    """
    keys = hash_strings(questions)
    prefix = f"encoding-{cache_key(code_digest(__name__), network)}" if cache.folder else ""
    places: list[Array] = []
    vectors: list[Array] = []
    missing = np.arange(len(questions))
    for block in cache.entries(prefix):
        found = pd.Index(block["keys"]).get_indexer(pd.Index(keys[missing]))
        places.append(missing[found >= 0])
        vectors.append(block["vectors"][found[found >= 0]])
        missing = missing[found < 0]
        if not len(missing):
            break

    blocks = [missing[start : start + BLOCK_ROWS] for start in range(0, len(missing), BLOCK_ROWS)]
    jobs = [questions.take(rows) for rows in blocks]
    encoded = Compute(worker_device=device).map("encoding", _encode_block, network, jobs)
    for rows, block in zip(blocks, encoded, strict=True):
        distinct, firsts = np.unique(keys[rows], return_index=True)
        entry = {"keys": distinct, "vectors": block["vectors"][firsts]}
        cache.store(f"{prefix}-{cache_key(distinct)}", entry)
        places.append(rows)
        vectors.append(entry["vectors"][np.searchsorted(distinct, keys[rows])])
    return np.concatenate(vectors)[np.argsort(np.concatenate(places))].astype(np.float32)


def _encode_block(network: Pretrained, block: pa.Array, task: Task) -> dict[str, Array]:
    return {"vectors": network.running(Encoder, task.device).embed(block).astype(np.float16)}


@dataclass(frozen=True)
class Dense:
    network: Pretrained
    device: str
    vectors: Array
    graph: Any = None  # USearch's. Without one, search is exact
    # The vectors are of texts that an older index cleaned more. They retrieve, but score nothing.
    is_stale: bool = False

    @classmethod
    def of(cls, retriever: Pretrained, questions: pa.Array, device: str, cache: Cache) -> "Dense":
        """Encode the questions, for exact search. `with_graph` makes a large collection quick."""
        return cls(retriever, device, encode(retriever, questions, device, cache))

    @property
    def encoder(self) -> Encoder:
        return self.network.running(Encoder, self.device)

    def with_vectors(self, vectors: Array) -> "Dense":
        """Keep the graph only if the new vectors begin with the old."""
        extends = self.graph is not None and np.array_equal(
            vectors[: len(self.vectors)], self.vectors
        )
        return replace(self, vectors=vectors, graph=self.graph if extends else None)

    def with_graph(self) -> "Dense":
        if len(self.vectors) <= EXACT_ROWS:
            return self
        from usearch.index import Index

        if self.graph is None:
            graph = Index(ndim=self.vectors.shape[1], dtype="f16")
        else:
            graph = self.graph.copy()
        rows = np.arange(len(graph), len(self.vectors))
        graph.add(rows, self.vectors[rows], threads=pa.cpu_count())
        return replace(self, graph=graph)

    def to_files(self) -> Files:
        graph = {} if self.graph is None else {"graph.usearch": bytes(self.graph.save())}
        return graph | {"vectors.npy": to_npy(self.vectors.astype(np.float16))}

    @staticmethod
    def from_files(files: Files, network: Pretrained, device: str, is_stale: bool) -> "Dense":
        vectors = from_npy(files["vectors.npy"]).astype(np.float32)
        dense = Dense(network, device, vectors, is_stale=is_stale)
        network.running(Encoder, device)  # built now, so that threads share it
        if "graph.usearch" not in files:
            return dense
        from usearch.index import Index

        return replace(dense, graph=Index.restore(files["graph.usearch"]))

    def __reduce__(self) -> tuple[object, ...]:
        return Dense.from_files, (self.to_files(), self.network, self.device, self.is_stale)

    def known_vectors(self, texts: pa.Array) -> KnownVectors | None:
        """Offer the vectors of these texts to a model, which then need not encode them."""
        return None if self.is_stale else KnownVectors(self.network, texts, self.vectors)

    def embed(self, queries: pa.Array) -> Array:
        return encode(self.network, queries, self.device, Cache(None))

    def nearest(self, queries: Array, count: int) -> Array:
        """Rows of the collection, [query, rank]."""
        count = min(count, len(self.vectors))
        if self.graph is not None:
            with _one_search_at_a_time:
                keys = self.graph.search(queries, count, threads=pa.cpu_count()).keys
            # If it finds fewer than it was asked for, the rest of the row is arbitrary.
            return np.reshape(keys, (len(queries), -1)).clip(max=len(self.vectors) - 1).astype(int)
        vectors = torch.from_numpy(self.vectors)
        parts = torch.from_numpy(queries).split(max(1, SCORES_AT_ONCE // len(vectors)))
        return torch.cat([(part @ vectors.T).topk(count).indices for part in parts]).numpy()

    def closeness(self, cosines: Array) -> Array:
        """Cosines on one scale for every encoder: about 0 if unrelated, and 1 if the same."""
        return (cosines - self.encoder.unrelated_cosine) / (1 - self.encoder.unrelated_cosine)

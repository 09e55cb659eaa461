"""Questions as an encoder's vectors, and the nearest of them to a query."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from competition.models.interface import Array
from competition.models.pretrained.encoder import Encoder
from competition.runtime.array_files import from_npy, to_npy
from competition.runtime.cache import Cache
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.scoring.encoders import Pretrained
from competition.scoring.manifest import Files

BLOCK_ROWS = 2000
EXACT_ROWS = 50_000  # a larger collection is searched through a graph
SCORES_AT_ONCE = 25_000_000
_one_search_at_a_time = threading.Lock()  # USearch's searches share its buffers


def encode(encoder: Encoder, questions: pa.Array, cache: Cache) -> Array:
    """Return unit vectors, rounded as stored. Blocks are cached, so a stop loses little."""
    blocks = [
        questions[start : start + BLOCK_ROWS] for start in range(0, len(questions), BLOCK_ROWS)
    ]
    parts = Compute(cache).map("encoding", _encode_block, encoder, blocks)
    return np.concatenate([part["vectors"] for part in parts]).astype(np.float32)


def _encode_block(encoder: Encoder, block: pa.Array, task: Task) -> dict[str, Array]:
    return {"vectors": encoder.embed(block).astype(np.float16)}


@dataclass(frozen=True)
class Dense:
    encoder: Encoder
    vectors: Array
    graph: Any = None  # USearch's. Without one, search is exact

    @classmethod
    def build(cls, encoder: Encoder, vectors: Array, earlier: "Dense | None" = None) -> "Dense":
        """`earlier` holds the first rows, whose part of the graph is then copied."""
        if len(vectors) <= EXACT_ROWS:
            return cls(encoder, vectors)
        from usearch.index import Index

        if earlier and earlier.graph is not None:
            graph = earlier.graph.copy()
        else:
            graph = Index(ndim=vectors.shape[1], dtype="f16")
        rows = np.arange(len(graph), len(vectors))
        graph.add(rows, vectors[rows], threads=pa.cpu_count())
        return cls(encoder, vectors, graph)

    @classmethod
    def of(cls, retriever: Pretrained, questions: pa.Array, device: str, cache: Cache) -> "Dense":
        encoder = Encoder(retriever.weights, device)
        return cls.build(encoder, encode(encoder, questions, cache))

    def to_files(self) -> Files:
        graph = {} if self.graph is None else {"graph.usearch": bytes(self.graph.save())}
        return graph | {"vectors.npy": to_npy(self.vectors.astype(np.float16))}

    @classmethod
    def from_files(cls, files: Files, encoder: Encoder) -> "Dense":
        vectors = from_npy(files["vectors.npy"]).astype(np.float32)
        return _restored(encoder, vectors, files.get("graph.usearch"))

    def __reduce__(self) -> tuple[object, ...]:
        graph = None if self.graph is None else bytes(self.graph.save())
        return _restored, (self.encoder, self.vectors, graph)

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


def _restored(encoder: Encoder, vectors: Array, graph: bytes | None) -> Dense:
    if graph is None:
        return Dense(encoder, vectors, None)
    from usearch.index import Index

    return Dense(encoder, vectors, Index.restore(graph))

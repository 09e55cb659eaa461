"""BM25 over the stems of a collection's words."""

import json
import logging
from dataclasses import dataclass

import bm25s
import numpy as np
import pyarrow as pa

from competition.features import bags
from competition.features.arrays import Array, look_up, take_rows
from competition.features.corpus import Corpus
from competition.runtime.array_files import from_npy, to_npy
from competition.serving.manifest import Files

CHUNK_ROWS = 500_000
MATRIX_PARTS = ("data", "indices", "indptr")

# On import, bm25s sets its own logger to DEBUG, which overrides the host program's level.
if logging.getLogger("bm25s").level == logging.DEBUG:
    logging.getLogger("bm25s").setLevel(logging.NOTSET)


@dataclass(frozen=True)
class Bm25:
    stems: Array  # sorted hashes; a stem's place is its term number
    bm25: bm25s.BM25

    @classmethod
    def build(cls, questions: pa.Array) -> "Bm25":
        starts = range(0, len(questions), CHUNK_ROWS)
        chunks = [_stems(questions[start : start + CHUNK_ROWS]) for start in starts]
        # The spare hash, 0, keeps the vocabulary from being empty.
        stems = np.unique(
            np.concatenate([np.zeros(1, np.uint64), *(hashes for hashes, _ in chunks)])
        )
        documents = []
        for hashes, offsets in chunks:
            terms = pa.LargeListArray.from_arrays(offsets, np.searchsorted(stems, hashes))
            documents += terms.to_pylist()
        documents[0] = documents[0] or [0]  # bm25s fails if every document is empty
        bm25 = bm25s.BM25(k1=bags.BM25_K1, b=bags.BM25_B, csc_backend="scipy", auto_compile=False)
        vocabulary = {str(term): term for term in range(len(stems))}
        bm25.index((documents, vocabulary), create_empty_token=False, show_progress=False)
        return cls(stems, bm25)

    def to_files(self) -> Files:
        scores = self.bm25.scores
        files = {f"{part}.csc.index.npy": to_npy(scores[part]) for part in MATRIX_PARTS}
        size = json.dumps({"num_docs": scores["num_docs"]}).encode()
        return files | {"params.index.json": size, "stems.npy": to_npy(self.stems)}

    @classmethod
    def from_files(cls, files: Files) -> "Bm25":
        """`BM25.load` needs a folder, which a writer could change halfway through."""
        bm25 = bm25s.BM25(auto_compile=False)
        bm25.scores = {part: from_npy(files[f"{part}.csc.index.npy"]) for part in MATRIX_PARTS}
        bm25.scores["num_docs"] = json.loads(files["params.index.json"])["num_docs"]
        bm25.nonoccurrence_array = None
        return cls(from_npy(files["stems.npy"]), bm25)

    def retrieve(self, queries: pa.Array, count: int, also: Array) -> tuple[Array, Array]:
        """Return each query's `count` best rows and then its rows in `also`, with their scores.

        `also` and both results are [query, candidate].
        """
        hashes, offsets = _stems(queries)
        terms = look_up(self.stems, np.arange(len(self.stems)), hashes, -1)
        rows, scores = [], []
        for query, more in zip(np.split(terms, offsets[1:-1]), also, strict=True):
            all_scores = self.bm25.get_scores_from_ids(np.unique(query[query >= 0]).tolist())
            best = np.argpartition(-all_scores, min(count, len(all_scores)) - 1)[:count]
            rows.append(np.append(best[np.lexsort((best, -all_scores[best]))], more))
            scores.append(all_scores[rows[-1]])
        return np.array(rows), np.array(scores)


def _stems(questions: pa.Array) -> tuple[Array, Array]:
    """Return each question's stem hashes, as a ragged array."""
    corpus = Corpus.of(questions, questions)
    words = bags.words(corpus)
    terms, offsets = take_rows(words.terms, words.offsets, corpus.first)
    return corpus.stem_hashes[terms], offsets

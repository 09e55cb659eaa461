"""BM25 over the stems of a collection's words."""

from dataclasses import dataclass
from pathlib import Path

import bm25s
import numpy as np
import pyarrow as pa

from competition.features import bags
from competition.features.arrays import Array, look_up, take_rows
from competition.features.corpus import Corpus

CHUNK_ROWS = 500_000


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
        documents[0] = documents[0] or [0]  # nor may every document be
        bm25 = bm25s.BM25(k1=bags.BM25_K1, b=bags.BM25_B, csc_backend="scipy", auto_compile=False)
        vocabulary = {str(term): term for term in range(len(stems))}
        bm25.index((documents, vocabulary), create_empty_token=False, show_progress=False)
        return cls(stems, bm25)

    def save(self, folder: Path) -> None:
        self.bm25.save(folder, show_progress=False)
        np.save(folder / "stems.npy", self.stems)

    @classmethod
    def load(cls, folder: Path) -> "Bm25":
        bm25 = bm25s.BM25.load(folder, allow_pickle=False, show_progress=False, auto_compile=False)
        return cls(np.load(folder / "stems.npy", allow_pickle=False), bm25)

    def retrieve(self, queries: pa.Array, count: int, also: Array) -> tuple[Array, Array]:
        """The best rows of the collection and then the rows in `also`, and their scores.

        All three are [query, candidate].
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
    """Each question's stem hashes, as a ragged array."""
    corpus = Corpus(questions, questions)
    words = bags.words(corpus)
    terms, offsets = take_rows(words.terms, words.offsets, corpus.first)
    return corpus.stem_hashes[terms], offsets

"""Sentences that many rows of a collection repeat, such as greetings and signatures."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, hash_strings, is_among, offsets_of, row_sums
from competition.features.tokens import flags
from competition.reading.block import TEXT

SHARE_OF_ROWS = 0.005  # that repeat a sentence, for it to be boilerplate, within these limits:
FEWEST_ROWS, MOST_ROWS = 4, 20


def canonical(texts: pa.Array) -> pa.Array:
    """Drop case, extra spaces and closing punctuation. C, C++ and C# stay different."""
    lower = pc.replace_substring(pc.utf8_lower(texts), "’", "'")
    spaced = pc.replace_substring_regex(lower, r"[\s\p{Z}]+", " ")
    trimmed = pc.utf8_rtrim(spaced, " .?!,;:…。？！؟")
    return pc.if_else(pc.equal(trimmed, ""), spaced, trimmed)


@dataclass(frozen=True)
class Boilerplate:
    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted

    @classmethod
    def learn(cls, questions: pa.Array) -> "Boilerplate":
        sentences, offsets = _sentences(questions)
        hashes, counts = hash_strings(canonical(sentences)), np.diff(offsets)
        rows = np.repeat(hash_strings(canonical(questions)), counts)  # copies count as one row
        repeats = (
            pd.DataFrame({"sentence": hashes, "row": rows})
            .drop_duplicates()["sentence"]
            .value_counts()
        )
        many = np.clip(SHARE_OF_ROWS * len(questions), FEWEST_ROWS, MOST_ROWS)
        # A question that someone asks on its own is no boilerplate, however popular it is.
        asked_alone = hashes[np.repeat(counts == 1, counts) & flags(pc.ends_with(sentences, "?"))]
        return cls(np.setdiff1d(repeats.index[repeats >= many].to_numpy(np.uint64), asked_alone))

    def strip(self, texts: pa.Array) -> pa.Array:
        """Remove these sentences from each text, unless nothing else would be left."""
        if not len(self.hashes):
            return texts
        sentences, offsets = _sentences(texts)
        kept = ~is_among(self.hashes, hash_strings(canonical(sentences)))
        counts = row_sums(kept, offsets)
        lists = pa.LargeListArray.from_arrays(offsets_of(counts), sentences.filter(kept))
        changed = (counts > 0) & (counts < np.diff(offsets))
        return pc.if_else(changed, pc.binary_join(lists, pa.scalar(" ", TEXT)), texts)


def _sentences(texts: pa.Array) -> tuple[pa.Array, Array]:
    """Return all sentences and lines, and the offsets of each text's among them."""
    marked = pc.replace_substring_regex(texts, r"([.!?])\s+|([。！？])", "\\1\\2\n")
    lists = pc.split_pattern_regex(pc.utf8_trim_whitespace(marked), r"\s*\n\s*")
    return lists.flatten(), lists.offsets.to_numpy()

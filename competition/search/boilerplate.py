"""Long passages that many rows repeat. Retrievers skip them, and they never touch a score."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.cleaning.sentences import canonical, joined, sentences
from competition.features.arrays import Array, hash_strings, is_among, row_sums

# Boilerplate appears in at least this fraction of the rows, kept within these two counts.
SHARE_OF_ROWS, FEWEST_ROWS, MOST_ROWS = 0.005, 4, 20
FEWEST_CHARACTERS = 100  # less than this cannot drown a question, and may well be the question


@dataclass(frozen=True)
class Boilerplate:
    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    fewest_characters: int = FEWEST_CHARACTERS

    @classmethod
    def learn(cls, questions: pa.Array) -> "Boilerplate":
        pieces, offsets = sentences(questions)
        hashes = hash_strings(canonical(pieces))
        counts = np.diff(offsets)
        rows = np.repeat(hash_strings(canonical(questions)), counts)  # copies count as one row
        distinct = pd.DataFrame({"sentence": hashes, "row": rows}).drop_duplicates()
        repeats = distinct["sentence"].value_counts()
        many = np.clip(SHARE_OF_ROWS * len(questions), FEWEST_ROWS, MOST_ROWS)
        # A question that someone asks on its own is no boilerplate, however popular it is.
        asked_alone = hashes[np.repeat(counts == 1, counts)]
        return cls(np.setdiff1d(repeats.index[repeats >= many].to_numpy(np.uint64), asked_alone))

    def strip(self, texts: pa.Array) -> pa.Array:
        """Remove these sentences from each text, unless nothing else would be left."""
        if not len(self.hashes):
            return texts
        pieces, offsets = sentences(texts)
        kept = ~is_among(self.hashes, hash_strings(canonical(pieces)))
        counts = row_sums(kept, offsets)
        removed = row_sums(pc.utf8_length(pieces).to_numpy() * ~kept, offsets)
        changed = (counts > 0) & (removed > self.fewest_characters)
        return pc.if_else(changed, joined(pieces.filter(kept), counts, " "), texts)

"""Each distinct question once, tokenised once. A pair is two question indices."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer

from competition.features.arrays import Array, hash_strings
from competition.features.tokens import flags, tokenise

# Negations are left out on purpose: they change what is asked.
STOP_WORDS = """
    'd 'll 'm 're 's 've a about also am an and any are as at be been being but by ca can could
    did do does doing for from had has have having he her here him his how i if in into is it
    its just me might must my of on or our shall she should so some such than that the their
    them then there these they this those to too us very was we were what when where which while
    who whom whose why will with wo would you your
""".split()


class Corpus:
    """The distinct questions of some pairs, as flat integer arrays.

    Word and question indices are local to one corpus. Whatever must agree between two
    corpora goes by hash, so a pair's values never depend on the pairs beside it.
    """

    def __init__(self, texts: pa.Array, one: Array, other: Array) -> None:
        """Take distinct texts, and the two places among them of each pair's questions."""
        self.texts = texts
        self.words, self.tokens, self.offsets, self.capitalised = tokenise(self.texts)
        # A canonical order makes every later step blind to which question came first.
        hashes = hash_strings(self.texts)
        swap = hashes[one] > hashes[other]
        self.first: Array = np.where(swap, other, one)
        self.second: Array = np.where(swap, one, other)

    @classmethod
    def of(cls, question1: pa.Array, question2: pa.Array) -> "Corpus":
        both = [questions.cast(pa.large_string()) for questions in (question1, question2)]
        distinct = pa.concat_arrays(both).dictionary_encode()
        return cls(distinct.dictionary, *np.split(distinct.indices.to_numpy(), 2))

    @property
    def cache_key(self) -> list[object]:
        """All that the corpus is made from."""
        return [self.texts, self.first, self.second]

    @cached_property
    def word_hashes(self) -> Array:
        return hash_strings(self.words)

    @cached_property
    def stem_hashes(self) -> Array:
        stems = Stemmer.Stemmer("english", 0).stemWords(self.words.to_pylist())
        return hash_strings(pa.array(stems, pa.large_string()))

    @cached_property
    def is_word(self) -> Array:
        """For each of `words`: does it hold a letter or digit, or is it punctuation?"""
        starts = pc.utf8_slice_codeunits(pc.utf8_ltrim(self.words, "'_"), 0, 1)
        return flags(pc.utf8_is_alnum(starts))

    @cached_property
    def is_content(self) -> Array:
        return self.is_word & ~self.is_among(STOP_WORDS)

    def is_among(self, words: Iterable[str]) -> Array:
        return flags(pc.is_in(self.words, pa.array(words, pa.large_string())))

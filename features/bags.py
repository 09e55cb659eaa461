"""Views of each question as a bag of terms, and the comparison of two bags."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, combine_hashes, keep_items, offsets_of, take_rows
from competition.features.compiled import compiled, in_blocks
from competition.features.corpus import Corpus
from competition.features.tokens import flags

BM25_K1, BM25_B = 1.2, 0.75


class Bag(NamedTuple):
    terms: Array  # ragged, one row a question: indices into `hashes`, with repeats
    offsets: Array
    hashes: Array

    def document_counts(self) -> Array:
        """How many questions hold each term."""
        return _document_counts(self.terms, self.offsets, len(self.hashes))


View = Callable[[Corpus], Bag]
VIEWS: dict[str, View] = {}
_built: WeakKeyDictionary[Corpus, dict[View, Bag]] = WeakKeyDictionary()


def _view(build: View) -> View:
    """Register a view, and build it at most once for each corpus."""

    def view(corpus: Corpus) -> Bag:
        built = _built.setdefault(corpus, {})
        if build not in built:
            built[build] = build(corpus)
        return built[build]

    VIEWS[build.__name__] = view
    return view


def forget_views(corpus: Corpus) -> None:
    """Free the views of a corpus that outlives its use of them."""
    _built.pop(corpus, None)


def _tokens_where(corpus: Corpus, keep: Array) -> Bag:
    return Bag(*keep_items(corpus.tokens, corpus.offsets, keep), corpus.word_hashes)


@_view
def words(corpus: Corpus) -> Bag:
    return _tokens_where(corpus, corpus.is_word[corpus.tokens])


@_view
def content(corpus: Corpus) -> Bag:
    return _tokens_where(corpus, corpus.is_content[corpus.tokens])


@_view
def numbers(corpus: Corpus) -> Bag:
    is_number = flags(pc.match_substring_regex(corpus.words, r"\p{Nd}"))
    return _tokens_where(corpus, is_number[corpus.tokens])


@_view
def capitals(corpus: Corpus) -> Bag:
    keep = corpus.capitalised & corpus.is_content[corpus.tokens]
    starts = corpus.offsets[:-1]
    keep[starts[starts < len(keep)]] = False  # an opening capital says nothing
    return _tokens_where(corpus, keep)


@_view
def stems(corpus: Corpus) -> Bag:
    bag = content(corpus)
    stem_of_word, hashes = pd.factorize(corpus.stem_hashes)
    return Bag(stem_of_word.astype(np.int32)[bag.terms], bag.offsets, hashes)


@_view
def bigrams(corpus: Corpus) -> Bag:
    bag = words(corpus)
    has_next = np.ones(len(bag.terms), bool)
    has_next[bag.offsets[bag.offsets > 0] - 1] = False
    hashes = bag.hashes[bag.terms]
    keys, offsets = keep_items(combine_hashes(hashes, np.roll(hashes, -1)), bag.offsets, has_next)
    terms, distinct = pd.factorize(keys)
    return Bag(terms.astype(np.int32), offsets, distinct)


@_view
def trigrams(corpus: Corpus) -> Bag:
    """Character trigrams within words, each word having a space at both ends."""
    bag = words(corpus)
    padded = " " + "  ".join(corpus.words.to_pylist()) + " "
    points = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.uint64)
    keys = points[:-2] << 42 | points[1:-1] << 21 | points[2:]  # a code point has 21 bits
    keys = keys[points[1:-1] != ord(" ")]
    terms_of_words, distinct = pd.factorize(keys)
    word_offsets = offsets_of(pc.utf8_length(corpus.words).cast(pa.int64()).to_numpy())
    terms, offsets = take_rows(terms_of_words.astype(np.int32), word_offsets, bag.terms)
    return Bag(terms, offsets[bag.offsets], distinct)


def smoothed_idf(counts: Array, questions: Array | int) -> Array:
    """IDF as scikit-learn's, for terms that these many of the `questions` hold."""
    return np.asarray(np.log((1 + questions) / (1 + counts)) + 1)


@compiled()
def _document_counts(terms: Array, offsets: Array, term_count: int) -> Array:
    counts = np.zeros(term_count, np.int32)
    last_seen_in = np.full(term_count, -1, np.int32)
    for question in range(len(offsets) - 1):
        for term in terms[offsets[question] : offsets[question + 1]]:
            counts[term] += last_seen_in[term] != question
            last_seen_in[term] = question
    return counts


class Comparison(NamedTuple):
    """Sums over the distinct terms of each pair. Every field has shape [side, pair]."""

    shared: Array
    alone: Array
    shared_idf: Array
    alone_idf: Array
    rarest_shared: Array
    rarest_alone: Array
    tfidf_dot: Array
    tfidf_square: Array
    bm25: Array  # this side as the query


def compare(bag: Bag, idf: Array, mean_length: float, pairs: Array, uncounted: Array) -> Comparison:
    """`pairs` and `uncounted` are [side, pair]. `idf` is [term, uncounted questions holding it]."""
    sums = np.zeros((len(Comparison._fields), *pairs.shape), np.float32)
    arrays = bag.terms, bag.offsets, idf, mean_length, pairs, uncounted, sums
    in_blocks(_compare, pairs.shape[1], *arrays)
    return Comparison(*sums)


@compiled()
def _compare(
    start: int,
    stop: int,
    terms: Array,
    offsets: Array,
    idf: Array,
    mean_length: float,
    pairs: Array,
    uncounted: Array,
    sums: Array,
) -> None:
    # Counting into a table and wiping it afterwards needs no sorting and no hashing.
    counts = np.zeros((len(idf), 2), np.int32)
    for pair in range(start, stop):
        for side in range(2):
            question = pairs[side, pair]
            for place in range(offsets[question], offsets[question + 1]):
                counts[terms[place], side] += 1
        for side in range(2):
            question = pairs[side, pair]
            other = pairs[1 - side, pair]
            length = (offsets[other + 1] - offsets[other]) / mean_length
            saturation = BM25_K1 * (1 - BM25_B + BM25_B * length)
            shared = alone = shared_idf = alone_idf = dot = square = bm25 = 0.0
            rarest_shared = rarest_alone = 0.0
            for place in range(offsets[question], offsets[question + 1]):
                term = terms[place]
                here = counts[term, side]
                there = abs(counts[term, 1 - side])
                if here < 0:
                    continue
                counts[term, side] = -here  # negative: this term is done
                in_other = there > 0 and other != question
                weight = idf[term, uncounted[side, pair] + in_other * uncounted[1 - side, pair]]
                square += (here * weight) ** 2
                if there:
                    shared += 1
                    shared_idf += weight
                    rarest_shared = max(rarest_shared, weight)
                    dot += here * weight * there * weight
                    bm25 += weight * there * (BM25_K1 + 1) / (there + saturation)
                else:
                    alone += 1
                    alone_idf += weight
                    rarest_alone = max(rarest_alone, weight)
            overlap = (shared, alone, shared_idf, alone_idf, rarest_shared, rarest_alone)
            for field, value in enumerate(overlap + (dot, square, bm25)):  # noqa: RUF005
                sums[field, side, pair] = value
        for side in range(2):
            question = pairs[side, pair]
            for place in range(offsets[question], offsets[question + 1]):
                counts[terms[place], side] = 0

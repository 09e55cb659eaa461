"""A text's sentences, and what is left of a pair without those that both texts have."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import (
    Array,
    blocks_of_pairs,
    combine_hashes,
    hash_strings,
    offsets_of,
    row_sums,
    shared_items,
)
from competition.features.tokens import flags

LONG_SENTENCE = 250  # characters; a longer one is split into clauses
FEWEST_WORDS = 3  # a shorter piece, such as "Python vs.", may be no sentence
FORM_LINE = r"^(#{1,6} |_.*_$|\*\*.*\*\*:?$)"  # a Markdown form's heading or placeholder


def canonical(texts: pa.Array) -> pa.Array:
    """Drop case, extra spaces and closing punctuation. Stored indexes hold hashes of the result."""
    lower = pc.replace_substring(pc.utf8_lower(texts), "’", "'")
    spaced = pc.replace_substring_regex(lower, r"[\s\p{Z}]+", " ")
    trimmed = pc.utf8_rtrim(spaced, " .?!,;:…。？！؟")
    return pc.if_else(pc.equal(trimmed, ""), spaced, trimmed)


def sentences(texts: pa.Array) -> tuple[pa.Array, Array]:
    """Return all sentences and lines, and the offsets of each text's among them."""
    marked = pc.replace_substring_regex(texts, r"([.!?])\s+|([。！？])", "\\1\\2\n")
    lists = pc.split_pattern_regex(pc.utf8_trim_whitespace(marked), r"\s*\n\s*")
    return lists.flatten(), lists.offsets.to_numpy()


def joined(pieces: pa.Array, counts: Array, gap: str) -> pa.Array:
    """Make texts of consecutive pieces, with this many in each."""
    lists = pa.LargeListArray.from_arrays(offsets_of(counts), pieces)
    return pc.binary_join(lists, pa.scalar(gap, pieces.type))


def copy_keys(texts: pa.Array) -> Array:
    """Hash texts so that copies agree: spacing, a first capital and a closing ? or . may differ.

    Any other case or sign can matter, as in `-d` and `-D`, or `5` and `5!`.
    """
    spaced = pc.replace_substring_regex(texts, r"\s+", " ")
    bare = pc.replace_substring_regex(spaced, r"([^\s[:punct:]]|\w[#+]+)( ?[?？؟]+|[.。])$", r"\1")
    initials = pc.utf8_lower(pc.utf8_slice_codeunits(bare, 0, 1))
    return combine_hashes(hash_strings(initials), hash_strings(pc.utf8_slice_codeunits(bare, 1)))


def without_shared_sentences(
    texts: pa.Array, first: Array, second: Array
) -> tuple[pa.Array, Array, Array]:
    """Return the same pairs of rows. Those that lose sentences point to new, shorter rows.

    Where each text has something of its own, what they share cannot make them duplicates, and it
    would drown the difference. Where one only adds to the other, both stay whole.
    """
    pieces, offsets = _pieces(texts)
    keys = copy_keys(pieces)
    counts = np.diff(offsets)
    is_sentence = pc.count_substring(pieces, " ").to_numpy() >= FEWEST_WORDS - 1
    is_sentence |= flags(pc.match_substring_regex(pieces, FORM_LINE))
    ends = np.array([first, second], np.int64)
    parts = [texts]
    pairs = np.flatnonzero((counts[ends] > 1).all(axis=0) & (first != second))
    for block in blocks_of_pairs(pairs, counts[ends[:, pairs]].sum()):
        sides = shared_items(keys, offsets, *ends[:, block])
        is_cut = np.ones(len(block), bool)
        for places, bounds, is_shared in sides:
            has_own = row_sums(~is_shared, bounds) > 0
            is_cut &= has_own & (row_sums(is_shared & is_sentence[places], bounds) > 0)
        for side, (places, bounds, is_shared) in enumerate(sides):
            kept = ~(is_shared & is_sentence[places]) & np.repeat(is_cut, np.diff(bounds))
            ends[side, block[is_cut]] = sum(map(len, parts)) + np.arange(is_cut.sum())
            parts.append(joined(pieces.take(places[kept]), row_sums(kept, bounds)[is_cut], "\n"))
    return pa.concat_arrays(parts), ends[0], ends[1]


def _pieces(texts: pa.Array) -> tuple[pa.Array, Array]:
    # A form's first heading shares a line with the title that was joined to it.
    whole, offsets = sentences(pc.replace_substring_regex(texts, r" (#{2,6} )", "\n\\1"))
    marked = pc.replace_substring_regex(whole, r"([,;:]) | (and|but|so|because) ", "\\1\n\\2 ")
    is_long = flags(pc.greater(pc.utf8_length(whole), LONG_SENTENCE))
    clauses = pc.split_pattern(pc.if_else(is_long, marked, whole), "\n")
    return pc.utf8_trim_whitespace(clauses.flatten()), clauses.offsets.to_numpy()[offsets]

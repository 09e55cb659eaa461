"""Splits questions into tokens the way GloVe's vocabulary does."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from competition.features.arrays import Array, keep_items, take_rows

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[\w--{_UNSPACED}]"  # \w includes the combining marks that Hindi needs
_TOKEN = regex.compile(
    rf"""
      [a-zA-Z]++(?=[\n?,])                   # the commonest case, first for speed
    | \n
    | {_UNSPACED}\p{{M}}*
    | [a-zA-Z]{{1,8}}(?=[nN]'[tT]\b) | [nN]'[tT]\b   # don't -> do n't
    | (?<=\w)'(?i:s|re|ve|ll|d|m)\b
    | \d++(?:[.,]\d++)++                     # 3.14 and 1,000
    | [cCfF](?:\+\+|\#)                      # C, C++ and C# are different things
    | {_LETTER}++
    | \S
    """,
    regex.VERBOSE | regex.VERSION1,
)


class Tokens(NamedTuple):
    words: pa.Array  # each distinct lower-case token
    tokens: Array  # ragged: indices into `words`
    offsets: Array
    capitalised: Array  # beside `tokens`


def tokenise(texts: pa.Array) -> Tokens:
    """Tokenise all texts. The pattern runs once over their distinct space-separated pieces."""
    split = pc.utf8_split_whitespace(texts)
    pieces = split.flatten().dictionary_encode()
    joined = "\n".join([*pieces.dictionary.to_pylist(), ""])
    joined = unicodedata.normalize("NFKC", joined).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    found = pa.array(_TOKEN.findall(joined), pa.large_string())

    ends_piece = flags(pc.equal(found, "\n"))
    kept, piece_offsets = keep_items(
        np.arange(len(found), dtype=np.int32),
        np.concatenate([[0], np.flatnonzero(ends_piece) + 1]),
        ~ends_piece,
    )
    found = found.take(kept)
    words = pc.utf8_lower(found).dictionary_encode()
    capitalised = flags(pc.utf8_is_upper(pc.utf8_slice_codeunits(found, 0, 1)))

    places, offsets = take_rows(
        np.arange(len(found), dtype=np.int32), piece_offsets, pieces.indices.to_numpy()
    )
    return Tokens(
        words.dictionary,
        words.indices.to_numpy()[places],
        offsets[split.offsets.to_numpy()],
        capitalised[places],
    )


def flags(booleans: pa.Array) -> Array:
    return np.asarray(booleans.to_numpy(zero_copy_only=False))

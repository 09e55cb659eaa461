"""The details that a question asks about, which a sentence encoder hardly notices."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from competition.features.arrays import Array, blocks_of_pairs, hash_strings, row_sums, shared_items
from competition.features.corpus import STOP_WORDS

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS) if word != "one"}
_DETAIL = regex.compile(
    r"""
      (?P<name>
          ^\[[^\[\]]{1,40}\]                           # [iOS]
        | (?<![\w.])(?:https?://|www\.)\S*[\w/]
        | (?<![\w.+-])[\w.+-]{1,64}@[\w.-]*\w
      )
    | (?P<exact>
          </?[a-zA-Z][\w:-]{0,30}                      # <div>
        | (?<![\w-])--?[a-zA-Z][\w-]*+                 # -d, --force
        | (?<!\w)[%\\&$!][a-zA-Z]\w*+                  # %d, \n, $HOME
        | \b[kKMGT][bB]\b | (?<=\b\w)[-/](?=\w\b)       # Mb, x/y
        | \b[a-zA-Z]{1,3}(?:\+\+?|\#)(?!\w)          # C++, C#
        | \b(?:[ABCDF]|AB|O)-(?=[\s?.,]|$)
        | (?:(?<![\w)])[-+.])?(?<![\p{Latin}_\d])\d++(?:[.,:/]\d++)*+
          (?:!(?=[\s?.,]*[?\d=]|\ [a-z]))?         # -16, 3.14, 09:15, 5!
        | !=+ | [<>=+*^%|~\\$@]++ | &&++ | (?<=\d\ ?)[-/](?=\ ?\d)
        | [\p{So}\p{Sm}\p{Sc}\p{No}\p{Emoji_Modifier}]
        | (?<!\S)[:;]-?[()DP](?!\w)                    # :)
      )
    | (?P<script>[\p{L}--\p{Latin}][[\p{L}\p{M}]--\p{Latin}]*+)
    | (?P<code>\b(?P<letters>[\p{Latin}_]++)-?(?P<digits>\d(?:[\w.-]*\w)?))  # B12, COVID-19
    | (?P<name>
          \b\w++(?:(?:\.|::)[a-zA-Z_]\w++)++           # os.path
        | \b[a-zA-Z]*+_\w++ | \b[A-Z]?[a-z]++[A-Z]\w*+ # max_len, getId
        | (?<=\w\ )[B-HJ-Z](?![\w'.-]\w)\b             # vitamin C
        | (?<=\s)(?![?.]$)[^\w\s]++(?!\S) | [\[{] | (?<=\w)\(
        | (?<=\s)[.\#/][a-zA-Z][\w/.-]*+
        | (?<=["'`])[^\w\s]{1,4}(?=["'`])
      )
    | (?P<word>\p{Latin}++)
    """,
    regex.VERBOSE | regex.VERSION1,
)
_LATIN, _LETTER = regex.compile(r"\p{Latin}"), regex.compile(r"\p{L}")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}\b)")
_STOP_WORDS = frozenset([*STOP_WORDS, "s", "m", "ve", "re", "ll", "d"])


class Details(NamedTuple):
    """Hashes that describe each of some texts."""

    items: Array  # ragged: each number, sign, operator, flag, emoji and identifier
    offsets: Array
    sequence: Array  # its items in order, less the identifiers
    wording: Array  # its other words

    def differ(self, first: Array, second: Array) -> Array:
        """Has each text a detail that the other lacks, or are details all that differs?

        A rewording often leaves a detail out, so one missing on one side is not enough.
        """
        differ = (self.wording[first] == self.wording[second]) & (
            self.sequence[first] != self.sequence[second]
        )
        counts = np.diff(self.offsets)
        pairs = np.flatnonzero((counts[first] > 0) & (counts[second] > 0))
        for block in blocks_of_pairs(pairs, (counts[first] + counts[second])[pairs].sum()):
            sides = shared_items(self.items, self.offsets, first[block], second[block])
            own = [row_sums(~is_shared, bounds) for _, bounds, is_shared in sides]
            differ[block] |= np.minimum(*own) > 0
        return differ


def find_details(texts: pa.Array) -> Details:
    found = [_details(text) for text in texts.to_pylist()]
    items = pa.array([one[0] for one in found], pa.large_list(pa.large_string()))
    sequence, wording = (
        hash_strings(pa.array([" ".join(one[part]) for one in found], pa.large_string()))
        for part in (1, 2)
    )
    offsets = items.offsets.to_numpy()
    return Details(hash_strings(items.flatten()), offsets, sequence, wording)


def _details(text: str) -> tuple[list[str], list[str], list[str]]:
    """Return the text's items, its sequence and its wording."""
    sequence = []
    names = set()
    words = set()
    is_latin = text.isascii() or len(_LATIN.findall(text)) > len(_LETTER.findall(text)) / 2
    for match in _DETAIL.finditer(_THOUSANDS.sub("", text)):
        lower = match[0].lower()
        if match["exact"] or (match["script"] and is_latin):  # as in "What does λ mean?"
            sequence.append(lower if lower[0] == "<" or lower[-1] in "+#" else match[0])
            words.update([lower[1:]] if lower[0] in "&$!" and lower[1:].isalpha() else [])
        elif match["code"]:  # "COVID 19" is the same as "COVID-19", but gate A10 is not B10
            sequence.append(match["digits"].lower())
            words.add(match["letters"].lower())
            names.update([lower.replace("-", "")] if match["letters"] != "v" else [])  # v2 is 2
        elif lower in _DIGITS:
            sequence.append(_DIGITS[lower])
        else:
            words.add(lower)
            names.update([lower] if match["name"] else [])
    return sorted({*sequence, *names}), sequence, sorted(words - _STOP_WORDS)

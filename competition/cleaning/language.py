"""Are these questions English? That decides which encoders can read them."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, hash_strings, is_among, row_sums
from competition.features.tokens import flags

SAMPLE_ROWS = 500
READ_CHARACTERS = 300
# Only those that use the Latin alphabet: a text in another script needs no identifier.
LANGUAGES = "en es pt fr it de nl sv da no fi pl cs sk ro hu tr id vi hr tl sw".split()
# The identifier calls half of all short English titles foreign, so it judges only texts with
# unknown words. Unless most words are unknown, it must find another language far likelier.
FEW_UNKNOWN, MOSTLY_UNKNOWN = 0.15, 0.5  # shares of a text's words
SLIGHT_LEAD, CLEAR_LEAD = 1.0, 20.0  # log odds against English
IDENTIFIER = r"[\w.]*(\d|_|[a-z][A-Z]|[a-z]\.[a-z])[\w.]*"  # such as JDK11, which is in no language


def is_english(questions: pa.Array) -> bool:
    """Judge a whole list, which is far more reliable than judging one question."""
    sample = questions.take(np.arange(0, len(questions), len(questions) // SAMPLE_ROWS + 1))
    sample = pc.utf8_slice_codeunits(sample, 0, READ_CHARACTERS)
    if 2 * _in_another_script(sample).sum() > len(sample):
        return False
    texts = sample.to_pylist()
    leads = [_foreign_lead(" ".join(texts[row : row + 10])) for row in range(0, len(texts), 10)]
    return bool(np.median(leads or [0]) < CLEAR_LEAD)


def word_hashes(words: list[str]) -> Array:
    """Put a vocabulary in the form that `looks_foreign` takes."""
    return np.unique(hash_strings(pa.array(words, pa.large_string())))


def looks_foreign(texts: pa.Array, english_words: Array) -> Array:
    """Judge each text alone. Names such as "Las Vegas" are among the `english_words`."""
    texts = pc.utf8_slice_codeunits(texts, 0, READ_CHARACTERS)
    texts = pc.replace_substring_regex(texts, IDENTIFIER, " ")
    unaccented = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFD"), r"\pM", "")
    split = pc.split_pattern_regex(unaccented, r"\PL+")
    words = split.flatten()
    offsets = split.offsets.to_numpy()
    is_word = pc.utf8_length(words).to_numpy() > 1
    is_unknown = is_word & ~is_among(english_words, hash_strings(pc.utf8_lower(words)))
    unknown_share = row_sums(is_unknown, offsets) / row_sums(is_word, offsets).clip(min=1)
    # Beside a known word, capitalised unknown words and a single other may be products' names.
    may_be_names = row_sums(is_unknown & flags(pc.utf8_is_lower(words)), offsets) <= 1
    is_mostly_unknown = (unknown_share == 1) | ((unknown_share >= MOSTLY_UNKNOWN) & ~may_be_names)

    foreign = _in_another_script(texts)
    for row in np.flatnonzero(~foreign & (unknown_share >= FEW_UNKNOWN)):
        needed = SLIGHT_LEAD if is_mostly_unknown[row] else CLEAR_LEAD
        foreign[row] = _foreign_lead(texts[row].as_py()) > needed
    return foreign


def _in_another_script(texts: pa.Array) -> Array:
    other, latin = (
        pc.count_substring_regex(texts, letter).to_numpy()
        for letter in (r"[^\PL\p{Latin}]", r"\p{Latin}")
    )
    return np.asarray(2 * other > latin)


def _foreign_lead(text: str) -> float:
    """Return the log odds of the likeliest other language against English."""
    scores = dict(_identifier().rank(f" {text.lower()} "))
    english = scores.pop("en")
    return float(max(scores.values()) - english)


@cache
def _identifier() -> Any:
    """Load our own copy, as choosing languages for py3langid's would change a host program's."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(LANGUAGES)
    return identifier

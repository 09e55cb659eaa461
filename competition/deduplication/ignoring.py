"""`--ignore`: removes what the user names, such as ticket numbers, before any comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import regex

from competition.cleaning.details import find_details
from competition.cleaning.sentences import copy_keys
from competition.errors import InputError
from competition.reading.block import TEXT
from competition.runtime.log import inform
from competition.serving.model import Model

LONG_NUMBERS = "[0-9]{5,}"
MANY_PAIRS = 5
PAIRS_TRIED = 30
CONFIDENT = 0.8  # an example must be this likely a duplicate, so that it would merge in its list
SHOWN_CHARACTERS = 100
EXAMPLES = 5
_LETTER = regex.compile(r"\p{L}")
_SPACES = regex.compile(" {2,}")


class Ignored:
    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = []
        for pattern in patterns:
            with _explaining(pattern):
                self.patterns.append(regex.compile(pattern))

    def log_examples(self, texts: pa.Array) -> None:
        """A pattern may not mean what it seems to: `[EXTERNAL]` matches any one of its letters."""
        for pattern in self.patterns:
            found = (match[0] for text in texts.to_pylist() for match in pattern.finditer(text))
            counts = Counter(filter(None, found))
            examples = (repr(text[:SHOWN_CHARACTERS]) for text, _ in counts.most_common(EXAMPLES))
            such_as = f", such as {', '.join(examples)}" if counts else ""
            inform(f"--ignore {pattern.pattern} matched {counts.total():,} time(s){such_as}.")

    def removed_from(self, texts: pa.Array) -> pa.Array:
        """A text that would have no letter left stays whole."""
        if not self.patterns:
            return texts
        return pa.array(map(self._removed_from, texts.to_pylist()), TEXT)

    def _removed_from(self, text: str) -> str:
        shorter = text
        for pattern in self.patterns:
            with _explaining(pattern.pattern):
                shorter = pattern.sub("", shorter)
        is_usable = shorter != text and _LETTER.search(shorter)
        return _SPACES.sub(" ", shorter).strip() if is_usable else text


@contextmanager
def _explaining(pattern: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # besides its own error, it raises ValueError and RecursionError
        raise InputError(
            f"--ignore {pattern}: not a regular expression ({str(error) or 'it never ends'}). "
            "Write it as for Python's re."
        ) from error


def credit_ignoring(rows: pd.DataFrame, model: Model) -> None:
    """Mark the dropped rows that are copies only without what was ignored."""
    copies = rows[rows["merged_by"] == "copy"]
    one, other = (
        copy_keys(model.preparation.cleaned(pa.array(copies[name].tolist(), TEXT)))
        for name in ("question", "match")
    )
    rows.loc[copies.index[one != other], "merged_by"] = "ignore"


def suggest_ignoring(rows: pd.DataFrame, model: Model) -> None:
    """If long numbers separate many near misses, show a pair that `--ignore` would merge."""
    near = rows.loc[rows["apart_by"] == "details", ["question", "similar"]]
    pairs = pd.DataFrame(np.sort(near.to_numpy(object), axis=1)).drop_duplicates().to_numpy()
    if len(pairs) < MANY_PAIRS:
        return
    whole = pa.array(pairs.T.ravel(), TEXT)
    bare = Ignored([LONG_NUMBERS]).removed_from(whole)
    first, second = np.arange(len(whole)).reshape(2, -1)
    places = np.flatnonzero(~find_details(model.preparation.cleaned(bare)).differ(first, second))
    places = places[whole.take(places).to_numpy(False) != bare.take(places).to_numpy(False)]
    if len(places) < MANY_PAIRS:
        return
    tried = places[:PAIRS_TRIED]
    sides = (bare.take(side[tried]).to_pylist() for side in (first, second))
    probabilities = model.predict(zip(*sides, strict=True))
    if probabilities.max() >= max(CONFIDENT, rows.attrs["threshold"]):
        one, other = (str(text)[:SHOWN_CHARACTERS] for text in pairs[tried[probabilities.argmax()]])
        inform(
            f"{len(places):,} near misses differ in long numbers. If those do not matter, add "
            f'--ignore "{LONG_NUMBERS}", which would merge {one!r} and {other!r}.'
        )

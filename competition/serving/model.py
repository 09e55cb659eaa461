"""A saved text stack, ready to score new pairs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numba
import numpy as np
import numpy.typing as npt
import pyarrow as pa

from competition.catalogue import meaning_of
from competition.errors import InputError
from competition.reading.block import BLOCK_ROWS
from competition.reading.pairs import questions_from_python
from competition.scorer import FEATURES, InputScorer, model_pairs
from competition.serving.model_files import load_model
from features import text
from features.arrays import Array, as_matrix
from features.corpus import Corpus
from models import attention
from models.interface import ModelError
from models.metrics import probability
from models.stack import Stack

Device = Literal["auto", "cpu", "cuda"]


class Contribution(NamedTuple):
    feature: str
    value: float
    push: float  # what it added to the logit: its SHAP value
    meaning: str


class Alignment(NamedTuple):
    word: str  # of the first question
    partner: str | None  # the word of the second that it attends to most, if any
    weight: float


@dataclass(frozen=True)
class Explanation:
    probability: float
    base_logit: float  # the pushes add up from here to the probability's logit
    contributions: list[Contribution]  # largest first
    alignment: list[Alignment]  # empty if the run had no attention model


class Model:
    """Scores pairs from their two texts alone. Get one from `Model.load`."""

    def __init__(self, scorer: InputScorer, stack: Stack) -> None:
        self._scorer, self._stack = scorer, stack

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: Device = "auto") -> "Model":
        """Open the `model/` folder of a run. Raises `InputError` if it is damaged or too new."""
        scorer, stack = load_model(Path(folder), device, numba.get_num_threads())
        for name in scorer.fits:
            try:
                scorer.base_model(name)
            except ModelError as error:
                raise InputError(f"{folder}: {name} cannot be loaded: {error}") from error
        return cls(scorer, stack)

    def predict(self, pairs: Iterable[tuple[str, str]]) -> npt.NDArray[np.float64]:
        """The probability that each pair is a duplicate, whichever question comes first."""
        pairs, logits = iter(pairs), [np.empty(0)]
        while block := list(islice(pairs, BLOCK_ROWS)):
            if any(isinstance(pair, str) or len(pair) != 2 for pair in block):
                raise InputError("predict takes pairs of questions, such as [('Why?', 'How?')].")
            logits.append(self._logits(*map(questions_from_python, zip(*block, strict=True))))
        return probability(np.concatenate(logits))

    def explain(self, question1: str, question2: str) -> Explanation:
        corpus = Corpus(questions_from_python([question1]), questions_from_python([question2]))
        inputs = self._inputs(corpus)
        *pushes, base_logit = self._stack.shap(inputs)[0].tolist()
        contributions = [
            Contribution(name, value, push, meaning_of(name))
            for name, value, push in zip(
                self._stack.inputs, inputs[0].tolist(), pushes, strict=True
            )
        ]
        return Explanation(
            float(probability(self._stack.logits(inputs))[0]),
            base_logit,
            sorted(contributions, key=lambda one: -abs(one.push)),
            self._alignment(corpus) if "attention" in self._scorer.fits else [],
        )

    def _logits(self, question1: pa.Array, question2: pa.Array) -> Array:
        return self._stack.logits(self._inputs(Corpus(question1, question2)))

    def _inputs(self, corpus: Corpus) -> Array:
        # By name, so that a model keeps working when features are added.
        parts = self._scorer.score(corpus, self._scorer.parts)
        columns = dict(zip(text.NAMES, parts.pop(FEATURES).T, strict=True)) | parts
        return np.ascontiguousarray(as_matrix(columns, self._stack.inputs))

    def _alignment(self, corpus: Corpus) -> list[Alignment]:
        scorer = self._scorer
        # Question 0 of a corpus is the first one given, whatever the canonical order.
        asked, other = 0, len(corpus.texts) - 1
        pair = replace(
            model_pairs(corpus, scorer.lexicon), first=np.array([asked]), second=np.array([other])
        )
        settings, vectors = scorer.settings["attention"], scorer.lexicon.network_vectors
        weights = attention.alignment(settings, scorer.fits["attention"], vectors, pair)
        words, partners = (
            corpus.words.take(
                corpus.tokens[corpus.offsets[one] : corpus.offsets[one + 1]]
            ).to_pylist()
            for one in (asked, other)
        )
        return [
            Alignment(word, [None, *partners][row.argmax()], float(row.max()))
            for word, row in zip(words, weights, strict=False)  # long questions are cut
        ]

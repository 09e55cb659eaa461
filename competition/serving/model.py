"""A saved text stack, ready to score new pairs."""

from dataclasses import dataclass, replace
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from competition.cleaning.preparation import RULES, Prepared
from competition.columns.base_models import WordModel
from competition.columns.source import KnownVectors, model_pairs
from competition.columns.sources import Sources
from competition.errors import InputError
from competition.features.arrays import Array, Columns
from competition.features.corpus import Corpus
from competition.models.base import attention
from competition.models.evaluation.metrics import probability
from competition.models.interface import ModelError
from competition.models.stacking.prior import shift
from competition.models.stacking.stack import assemble
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.questions import checked_texts, pair_blocks
from competition.runtime.cache import cache_key
from competition.runtime.devices import local_device
from competition.runtime.log import warn
from competition.serving.manifest import Files, load_stored, save_stored
from competition.serving.model_files import ModelParts, model_files, read_model
from competition.serving.starter import starter_parts

Device = Literal["auto", "cpu", "cuda", "mps"]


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
    """Scores pairs from their two texts alone. Get one from `train`, `load` or `starter`.

    Threads and forked processes may share it, and it pickles.
    """

    def __init__(self, parts: ModelParts, device: str, lazy: bool = False) -> None:
        self.parts = parts
        self._wanted_device = device
        self.device = local_device(device)
        self.preparation = parts.preparation
        self.sources = parts.sources
        self.stack = parts.stack
        self.search_profile = parts.search_profile
        self.origin = parts.origin
        self.scores = parts.scores
        if not lazy:
            for source in self.sources.listed:
                source.load(self.sources.lexicon, self.device)

    @property
    def cache_key(self) -> object:
        return self.preparation, self.sources, self.stack, self.origin.from_starter

    def is_same_as(self, other: "Model") -> bool:
        are_starters = {self.origin.data, other.origin.data} <= {"starter", "multilingual"}
        return are_starters or cache_key(self.stack) == cache_key(other.stack)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.parts, self._wanted_device)

    @classmethod
    def load(
        cls, folder: str | PathLike[str], *, device: Device = "auto", lazy: bool = False
    ) -> "Model":
        """Open a saved model. Raises `InputError` if it is damaged or too new.

        Args:
            folder: What `save` or a run wrote.
            device: Where its networks run: "auto", "cpu", "cuda" or "mps".
            lazy: Build each network when a pair first needs it, which suits a short program.

        Example:
            >>> model = Model.load("submissions/model")
        """
        return cls.from_files(load_stored(Path(folder), "model"), Path(folder), device, lazy)

    @classmethod
    def starter(cls, *, device: Device = "auto") -> "Model":
        """Return the model that needs no training. Its two encoders are downloaded once."""
        return cls(starter_parts(), device)

    @classmethod
    def from_files(cls, files: Files, folder: Path, device: str, lazy: bool = False) -> "Model":
        try:
            return cls(read_model(files, folder), device, lazy)
        except ModelError as error:
            raise InputError(f"{folder}: a network cannot be loaded: {error}") from error

    def save(self, folder: str | PathLike[str]) -> None:
        """Write to a new or empty folder, or over an earlier model. Other files there stay."""
        save_stored(self.to_files(), Path(folder), "model")

    def to_files(self) -> Files:
        return model_files(self.parts)

    def predict(
        self, pairs: Any, *, columns: ColumnNames = None, prior: float | None = None
    ) -> npt.NDArray[np.float64]:
        """Return the probability that each pair is a duplicate, whichever question comes first.

        Args:
            pairs: Tuples of two texts, or a DataFrame, an Arrow table or records.
            columns: A table's unusual column names, such as `{"question1": "ticket"}`.
            prior: The rate of duplicates among such pairs, if it is not the training rate.

        Example:
            >>> model.predict([("Why is the sky blue?", "What makes the sky blue?")], prior=0.04)
        """
        added = self.shift_to(prior)
        blocks = pair_blocks(pairs, Reading(columns=parse_columns(columns)))
        return probability(np.concatenate([[], *starmap(self.pair_logits, blocks)]) + added)

    def shift_to(self, prior: float | None) -> float:
        """Return what to add to each logit, for pairs with this rate of duplicates."""
        if prior is None:
            return 0.0
        if not 0 < prior < 1:
            raise InputError(f"--prior {prior}: use a rate between 0 and 1, such as 0.04.")
        if self.parts.training_rate is None:
            raise InputError(
                "--prior needs the model's training rate, which the starter and models from before "
                "version 0.6 lack. Train a model with this version. Or leave out --prior, and "
                "choose a threshold with `evaluate` on a labelled sample of your real pairs."
            )
        return shift(self.parts.training_rate, prior)

    def explain(self, question1: str, question2: str, *, prior: float | None = None) -> Explanation:
        """Show what each feature adds to one pair's logit, and how its words align.

        Args:
            question1: One question.
            question2: The other.
            prior: The rate of duplicates among such pairs. It moves the `base_logit`.

        Example:
            >>> model.explain("Why is the sky blue?", "Why is the sea blue?").contributions[0]
        """
        added = self.shift_to(prior)
        prepared = self.preparation.sides(checked_texts([question1]), checked_texts([question2]))
        corpus = Corpus.of(*(prepared.texts.take(rows) for rows in prepared[1:3]))
        inputs = assemble(self.stack.inputs, self._columns(self.sources, corpus))
        *pushes, base_logit = self.stack.shap(inputs)[0].tolist()
        meanings = {
            one.name: one.meaning for source in self.sources.listed for one in source.features
        }
        contributions = [
            Contribution(name, value, push, meanings[name])
            for name, value, push in zip(self.stack.inputs, inputs[0].tolist(), pushes, strict=True)
        ]
        unruled = self.stack.logits(inputs)
        rule_results = prepared.rule_results
        logit = rule_results.applied(unruled)
        if push := float((logit - unruled)[0]):
            reasons = [
                RULES[rule] for rule, is_apart in rule_results.apart_by.items() if is_apart[0]
            ]
            reason = reasons[0] if reasons else "the two questions are copies"
            contributions.append(Contribution("rule", 1.0, push, reason.capitalize()))
        return Explanation(
            float(probability(logit + added)[0]),
            base_logit + added,
            sorted(contributions, key=lambda one: -abs(one.push)),
            self._alignment(corpus),
        )

    def pair_logits(self, question1: pa.Array, question2: pa.Array) -> Array:
        if not len(question1):
            return np.empty(0)
        prepared = self.preparation.sides(question1, question2)
        if foreign := np.sum(prepared.rule_results.apart_by.get("language", 0)):
            warn(
                f"This model reads only English, so it calls {foreign:,} pair(s) in other "
                "languages different. For those, train on your own pairs: qqp --train FILE."
            )
        return self.logits(prepared)

    def logits(
        self, prepared: Prepared, known: KnownVectors | None = None, gate_shut: bool = False
    ) -> Array:
        """With the gate shut, the logits are rough but fast, and serve only to shortlist
        candidates.
        """
        sources = self.sources.with_gate_shut() if gate_shut else self.sources
        texts, first, second, rule_results = prepared
        logits = np.zeros(len(first))
        read = ~rule_results.is_copy
        if read.any():
            corpus = Corpus(texts, first[read], second[read])
            logits[read] = self.stack.score(self._columns(sources, corpus, known))
        return rule_results.applied(logits)

    def _columns(
        self, sources: Sources, corpus: Corpus, known: KnownVectors | None = None
    ) -> Columns:
        try:
            return sources.columns(corpus, self.device, known)
        except ModelError as error:
            raise InputError(f"A network of this model cannot run: {error}") from error

    def _alignment(self, corpus: Corpus) -> list[Alignment]:
        model = next((one for one in self.sources.listed if one.name == "attention"), None)
        lexicon = self.sources.lexicon
        if not (isinstance(model, WordModel) and lexicon):
            return []
        # Question 0 of a corpus is the first one given, whatever the canonical order.
        asked = 0
        other = len(corpus.texts) - 1
        pair = replace(
            model_pairs(corpus, lexicon), first=np.array([asked]), second=np.array([other])
        )
        weights = attention.alignment(model.settings, model.fits, lexicon.network_vectors, pair)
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

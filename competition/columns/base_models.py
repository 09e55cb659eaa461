"""Base models as sources. They learn from labels, so training asks them out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from competition.columns.descriptions import logit_feature
from competition.columns.source import FIRST_LOOK, ColumnSource, SourceBatch, filled
from competition.features.arrays import Array, Columns, Feature
from competition.features.lexicon import Lexicon
from competition.models.interface import Scorer, StrictSettings, Weights
from competition.models.pretrained.network import Pretrained
from competition.models.registry import BASE_MODELS


@dataclass(frozen=True)
class FittedSource(ColumnSource):
    """A base model. A new pair gets the mean logit of its `fits`."""

    architecture: str  # its name in the table of base models
    settings: StrictSettings
    fits: list[Weights] = field(default_factory=list)

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Self:
        settings = BASE_MODELS[fields["architecture"]].module.Settings(**fields.pop("settings"))
        return cls(**fields, settings=settings)

    def _logits(self, fits: slice, batch: SourceBatch, rows: Array) -> Array:
        """Return [fit, row] for the mask `rows`. With no row to read, no network is built."""
        if not rows.any():
            return np.empty((len(self.fits[fits]), 0), np.float32)
        return self._scorer(fits, batch.lexicon, batch.device)(batch.pairs.take(rows))

    def _scorer(self, fits: slice, lexicon: Lexicon | None, device: str) -> Scorer:
        key = (fits.start, fits.stop, device)
        chosen = self.fits[fits]
        if not chosen:
            return lambda pairs: np.empty((0, len(pairs)), np.float32)
        if key not in self._scorers:
            assert lexicon
            load = BASE_MODELS[self.architecture].module.load
            self._scorers[key] = load(self.settings, chosen, lexicon.network_vectors, device)
        return self._scorers[key]

    @cached_property
    def _scorers(self) -> dict[object, Scorer]:
        return {}


FIRST_FIT, OTHER_FITS, ALL_FITS = slice(1), slice(1, None), slice(None)


@dataclass(frozen=True)
class WordModel(FittedSource):
    """A base model that reads words, and needs no pretrained network.

    Its first fit reads every new pair, as a first look. The others read only the uncertain ones.
    """

    cutoff = "shortcut"

    @property
    def features(self) -> Sequence[Feature]:
        return [logit_feature(self.name)]

    def first_look(self, batch: SourceBatch) -> Array:
        return np.asarray(self._scorer(FIRST_FIT, batch.lexicon, batch.device)(batch.pairs)[0])

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        first_fit = batch.found[self.name]
        others = self._logits(OTHER_FITS, batch, rows)
        return {self.name: filled(rows, np.mean([first_fit[rows], *others], axis=0), first_fit)}

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        for fits in (FIRST_FIT, OTHER_FITS):
            self._scorer(fits, lexicon, device)


@dataclass(frozen=True)
class CrossEncoder(FittedSource):
    """A fine-tuned network. For the pairs that it does not read, the first look stands in."""

    backbone: Pretrained | None = None  # needed only until it is fitted
    cutoff = "gate"

    @property
    def features(self) -> Sequence[Feature]:
        return cross_encoder_features(self.name)

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        return self._with_gaps(self._logits(ALL_FITS, batch, rows).mean(axis=0), batch, rows)

    def training_columns(self, out_of_fold: Array, batch: SourceBatch, rows: Array) -> Columns:
        columns = self._with_gaps(out_of_fold[rows], batch, rows)
        if rows.all():  # there are no gaps for the stack to learn about
            del columns[f"{self.name}_change"]
        return columns

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self._scorer(ALL_FITS, lexicon, device)

    def _with_gaps(self, logits: Array, batch: SourceBatch, rows: Array) -> Columns:
        first_look = batch.found.get(FIRST_LOOK, np.zeros(len(batch), np.float32))
        column = filled(rows, logits, first_look)
        return {self.name: column, f"{self.name}_change": column - first_look}


def cross_encoder_features(name: str) -> list[Feature]:
    meaning = "Its logit minus the word models' mean logit; 0 if it skipped this pair"
    return [logit_feature(name), Feature(f"{name}_change", name, meaning)]

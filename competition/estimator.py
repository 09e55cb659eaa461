"""`DuplicateClassifier`: `train` and `Model.predict` as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from competition.api import Config, File, train
from competition.errors import InputError
from competition.features.arrays import Array
from competition.scoring.model import Device


class DuplicateClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`X` has two columns of text, and `y` is 1 for a duplicate and 0 otherwise."""

    def __init__(
        self,
        *,
        preset: str | None = None,
        config: Config = None,
        vectors: File | None = None,
        seed: int = 0,
        models: Iterable[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        cache: File | None = None,
    ) -> None:
        self.preset, self.config, self.vectors, self.seed = preset, config, vectors, seed
        self.models, self.device, self.threads, self.cache = models, device, threads, cache

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        pairs, labels = _as_pairs(X), np.asarray(y)
        if labels.shape != (len(pairs),) or set(labels.tolist()) != {0, 1}:
            raise InputError("y needs a 0 or a 1 for each row of X, and both must occur.")
        self.model_ = train(pairs.assign(is_duplicate=labels), **self.get_params(deep=False))
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        check_is_fitted(self)
        duplicate = self.model_.predict(_as_pairs(X))
        return np.column_stack([1 - duplicate, duplicate])

    def predict(self, X: Any) -> Array:  # noqa: N803
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


def _as_pairs(given: Any) -> pd.DataFrame:
    table = pd.DataFrame(given)
    if table.shape[1] != 2:
        raise InputError(f"X needs two columns of text, and has {table.shape[1]}.")
    return table.reset_index(drop=True).set_axis(["question1", "question2"], axis=1)

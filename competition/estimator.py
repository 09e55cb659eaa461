"""`DuplicateClassifier`: `train` and `Model.predict` as a scikit-learn estimator."""

import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from competition.api import Config, File, train
from competition.errors import InputError
from competition.features.arrays import Array
from competition.reading.labels import NO, YES
from competition.runtime.log import warn
from competition.serving.model import Device


class DuplicateClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`X` has two columns of text, and `y` has two classes, of which one means duplicate.

    Its parameters are those of `train`: see `help(train)`.

    Example:
        >>> X, y = pairs[["question1", "question2"]], pairs["is_duplicate"]
        >>> cross_val_score(DuplicateClassifier(preset="quick"), X, y, scoring="neg_log_loss")
    """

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
        self.preset = preset
        self.config = config
        self.vectors = vectors
        self.seed = seed
        self.models = models
        self.device = device
        self.threads = threads
        self.cache = cache

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        pairs = _as_pairs(X)
        labels = column_or_1d(y, warn=True)
        if len(labels) != len(pairs) or pd.isna(labels).any() or len(set(labels)) != 2:
            raise InputError("y needs one of two labels for each row of X, and both must occur.")
        self.classes_ = np.unique(labels)
        self.n_features_in_ = 2
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = X.columns.to_numpy(object)
        self.duplicate_class_ = _duplicate_class(self.classes_, labels, pairs)
        pairs["is_duplicate"] = (labels == self.duplicate_class_).astype(int)
        self.model_ = train(pairs, **self.get_params(deep=False))
        return self

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        check_is_fitted(self)
        duplicate = self.model_.predict(_as_pairs(X))[:, None]
        return np.where(self.classes_ == self.duplicate_class_, duplicate, 1 - duplicate)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def predict(self, X: Any) -> Array:  # noqa: N803
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


def _as_pairs(given: Any) -> pd.DataFrame:
    table = pd.DataFrame(given)
    if table.shape[1] != 2:
        raise InputError(f"X needs two columns of text, and has {table.shape[1]}.")
    return table.reset_index(drop=True).set_axis(["question1", "question2"], axis=1)


def _duplicate_class(classes: Array, labels: Array, pairs: pd.DataFrame) -> Any:
    """The starter knows what a duplicate is, so the two classes cannot be swapped at will."""
    if not isinstance(classes[0], str):
        return classes[1]
    for name, other in (classes, classes[::-1]):
        if re.match(f"{YES}|same$", name.lower()) or re.match(f"{NO}|different$", other.lower()):
            return name
    texts = (pairs[side].fillna("").astype(str).tolist() for side in pairs)
    likeness = process.cpdist(*texts, scorer=fuzz.token_set_ratio)
    name = max(classes, key=lambda name: likeness[labels == name].mean())
    warn(f"The class {str(name)!r} is taken to mean duplicate, as its pairs share more words.")
    return name

"""`DuplicateClassifier` among scikit-learn's other tools."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

from competition import DuplicateClassifier, InputError
from tests.support import (
    SAMPLE,
    TINY,
    python,
)

TABLE = pd.read_csv(SAMPLE / "train.csv")
X, Y = TABLE[["question1", "question2"]], TABLE["is_duplicate"]
TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
SMALL = {"config": TINY, "vectors": "train", "device": "cpu"}


def fitted(y):
    config = tomllib.loads(TINY.read_text()) | {"folds": np.int64(2)}
    options = {"vectors": "train", "models": [], "seed": np.int64(0)}
    return DuplicateClassifier(config=config, **options).fit(X, y)


@pytest.mark.parametrize("names", [("not duplicate", "duplicate"), ("different", "same"), (-1, 1)])
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_any_two_labels_give_the_same_model(names):
    expected, named = fitted(Y), fitted(Y.map(dict(enumerate(names))).to_frame())
    assert named.predict(X).tolist() == [names[label] for label in expected.predict(X)]
    column = named.classes_.tolist().index(names[1])
    assert named.predict_proba(X)[:, column] == pytest.approx(expected.predict_proba(X)[:, 1])
    tags = get_tags(named)
    assert (named.n_features_in_, tags.input_tags.string) == (2, True)
    assert not tags.classifier_tags.multi_class


@pytest.mark.slow
def test_workers_start_inside_joblibs_and_a_death_at_the_start_is_an_error(tmp_path):
    (tmp_path / "jobs.py").write_text(
        "import os\n"
        "def size(shared, job, task): return len(shared)\n"
        "class Fatal:\n"
        "    def __reduce__(self): return os._exit, (1,)\n"
    )
    script = """
        import multiprocessing
        import joblib.externals.loky.backend.context
        import jobs
        from competition import InputError
        from competition.runtime.jobs import Work
        from competition.runtime.workers import Processes

        multiprocessing.set_start_method("loky")  # as in a worker of joblib's
        for shared in (bytes(10**6), [jobs.Fatal(), bytes(10**6)]):
            try:
                print(next(Processes(1).map(jobs.size, shared, [Work(0)], print))[1])
            except InputError as error:
                print(error)
        print(multiprocessing.get_start_method())
    """
    printed = python(script, tmp_path)
    assert "1000000" in printed
    assert "failed to start" in printed
    assert printed.endswith("loky\n")


@pytest.mark.slow
def test_the_estimator_works_with_scikit_learn():
    texts, labels = (
        TRAIN[["question1", "question2"]].set_axis(["a", "b"], axis=1),
        TRAIN["is_duplicate"],
    )
    estimator = clone(DuplicateClassifier(models=["ngram"], **SMALL))
    assert cross_val_score(estimator, texts, labels, cv=2, scoring="roc_auc").mean() > 0.65
    probabilities = estimator.fit(texts.to_numpy(), labels == 1).predict_proba(texts)
    assert np.array_equal(estimator.predict(texts), probabilities[:, 1] > 0.5)
    with pytest.raises(InputError, match="two columns"):
        estimator.predict(TRAIN)

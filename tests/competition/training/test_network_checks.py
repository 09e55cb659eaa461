import numpy as np
import pandas as pd
import pytest

from competition import run
from competition.training.network_checks import is_constant_in_a_fold
from tests.support import SAMPLE

pytestmark = pytest.mark.slow

TRAIN = pd.read_csv(SAMPLE / "train.csv")
QUICK = {"preset": "quick", "vectors": "train"}


def test_a_network_that_gives_every_pair_one_probability_is_named(tiny_entailment, caplog):
    section = {"backbone": tiny_entailment, "learning_rate": 0.3, "batch_size": 8, "epochs": 3}
    run(TRAIN, models=["ngram"], config={"cross_encoders": {"mine": section}}, **QUICK)
    assert "mine learned nothing" in caplog.text
    assert "cross_encoders.mine.learning_rate" in caplog.text
    assert "ngram learned nothing" not in caplog.text


@pytest.mark.parametrize(
    ("low", "high", "is_constant"),
    [(0.3, 0.301, True), (20, 90, True), (-12, -8, True), (-40, 40, False), (-6, -4, False)],
)
def test_a_saturated_network_is_constant_though_its_logits_differ(low, high, is_constant):
    logits = np.append(np.linspace(-3, 3, 20), np.linspace(low, high, 20))
    assert is_constant_in_a_fold(logits, np.repeat([0, 1], 20)) == is_constant


@pytest.mark.parametrize("preset", ["quick", "cpu"])
def test_the_presets_networks_learn_from_the_sample(preset):
    result = run(TRAIN, preset=preset, vectors="train", models=["attention"], config={"folds": 2})
    assert not result._outcome.warnings
    assert result.scores["attention"]["auc"] > 0.6


def test_pairs_that_are_cut_before_they_differ_are_counted(tiny_encoder, caplog):
    train = TRAIN.copy()
    for side in ("question1", "question2"):
        train.loc[:52, side] = "how do i learn the best way " * 5 + train[side]
    config = {"transformer": {"backbone": tiny_encoder, "max_tokens": 30, "epochs": 1, "folds": 2}}
    run(
        train,
        models=["gru", "attention", "transformer"],
        config=config | {"gru.max_tokens": 90, "gru.epochs": 1, "attention.epochs": 1, "folds": 2},
        **QUICK,
    )
    for name in ("attention", "transformer"):
        assert f"{name} cannot see how 53 of 212 pairs checked (25%) differ" in caplog.text
        assert f"Raise {name}.max_tokens" in caplog.text
    assert "gru cannot see" not in caplog.text

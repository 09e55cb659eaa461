import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from competition.models.evaluation.metrics import log_loss, measure, probability
from competition.models.stacking import prior
from competition.models.stacking.blend import mixing_weights
from competition.models.stacking.boosters import BOOSTERS, Rows
from competition.models.stacking.importance import importance
from competition.models.stacking.linear import Linear
from competition.models.stacking.stack import Stack


def logits_and_labels(count=40_000):
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 2, count)
    return logits, (rng.random(count) < expit(logits)).astype(int)


def test_metrics_match_scikit_learn():
    logits, labels = logits_and_labels(500)
    figures = measure(labels, logits)
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(labels, expit(logits)))
    assert figures["accuracy"] == metrics.accuracy_score(labels, expit(logits).round())


def test_probabilities_stay_away_from_0_and_1():
    low, high = probability(np.array([-1e9, 1e9], np.float32))
    assert 0 < low < high < 1


def test_blend_weights_recover_a_known_mix():
    logits, labels = logits_and_labels()
    noise = np.random.default_rng(1).normal(0, 3, len(logits))
    weights = mixing_weights(np.c_[logits + noise, logits - 3 * noise], labels)
    assert weights == pytest.approx([0.75, 0.25], abs=0.01)


def test_importance_finds_the_signal_and_shap_adds_up():
    logits, labels = logits_and_labels(4000)
    noise = np.random.default_rng(1).normal(size=len(logits))
    inputs = np.column_stack([logits, logits, noise]).astype(np.float32)
    boosters = {}
    for name, booster in BOOSTERS.items():
        settings = booster.Settings(rounds=40, feature_share=0.7)
        fitted = booster.fit(settings, Rows(inputs[:3000], labels[:3000]), None, 0, "cpu")
        boosters[name] = booster(fitted.model.tobytes())
    stack = Stack(["signal", "copy", "noise"], boosters, {"lightgbm": 0.3, "xgboost": 0.7})
    assert stack.shap(inputs[:20]).sum(axis=1) == pytest.approx(stack.logits(inputs[:20]), abs=1e-4)
    found = importance(stack, Rows(inputs[3000:], labels[3000:]), np.array([0, 0, 1]), seed=0)
    assert found["gain"].sum() == pytest.approx(1)
    assert (found["gain"].argmin(), abs(found["effects"]).mean(axis=0).argmin()) == (2, 2)
    assert found["permuted"][0] > 0.2 > 0.01 > abs(found["permuted"][1])


@pytest.mark.parametrize("name", BOOSTERS)
def test_watched_labels_do_not_change_a_booster(name):
    logits, labels = logits_and_labels(600)
    inputs, booster = logits[:, None], BOOSTERS[name]
    one, other = (
        booster.fit(
            booster.Settings(rounds=20), Rows(inputs, labels), Rows(inputs, watched), 0, "cpu"
        )
        for watched in (labels, 1 - labels)
    )
    assert np.array_equal(one.model, other.model)
    assert one.curve[-1] < other.curve[-1]


def test_the_prior_shift_is_the_best_one_for_thinned_duplicates():
    logits, labels = logits_and_labels()
    different, duplicates = np.flatnonzero(labels == 0), np.flatnonzero(labels)
    kept = np.append(different, duplicates[: round(len(different) * 0.1743 / 0.8257)])
    best = min(
        np.arange(-2, 0, 0.02), key=lambda moved: log_loss(labels[kept], logits[kept] + moved)
    )
    assert prior.shift(labels.mean(), 0.1743) == pytest.approx(best, abs=0.06)


def test_kaggle_shifts_by_stratum():
    strata = prior.strata(clique=np.array([2, 2, 3, 7]), component_size=np.array([2, 3, 3, 9]))
    # By hand: the global shift is -1.020, and the strata's are -1.610, -1.317, -0.872 and -0.253.
    assert prior.kaggle_shifts(0.3692, strata) == pytest.approx(
        [-1.315, -1.168, -0.946, -0.636], abs=1e-3
    )


def test_the_linear_member_finds_one_strong_column_among_noise():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(12_000, 100)).astype(np.float32)
    true = 2.0 * inputs[:, 0]
    labels = (rng.random(len(true)) < expit(true)).astype(int)
    inputs[:, 1], inputs[::3, 2] = 7, np.nan
    fitted = Linear.fit(Linear.Settings(), Rows(inputs[:2000], labels[:2000]), None, 0, "cpu")
    model = Linear(fitted.model.tobytes())
    losses = [
        metrics.log_loss(labels[2000:], expit(one[2000:])) for one in (model.logits(inputs), true)
    ]
    assert losses[0] < losses[1] + 0.015
    assert abs(model.logits(np.full((1, 100), 1e9))[0]) < 20

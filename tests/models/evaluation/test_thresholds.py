import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.metrics import precision_score

from competition.models.evaluation import thresholds


def calibrated(rows, seed):
    rng = np.random.default_rng(seed)
    probabilities = expit(rng.normal(-1, 3, rows))
    return (rng.random(rows) < probabilities).astype(int), probabilities


@pytest.mark.parametrize(("rows", "precision"), [(500, 0.8), (2000, 0.95), (10_000, 0.95)])
def test_a_threshold_holds_on_new_pairs_nine_times_in_ten(rows, precision):
    reached = []
    for seed in range(200):
        found, shortfall = thresholds.threshold_for(precision, *calibrated(rows, seed), decimals=3)
        labels, probabilities = calibrated(rows, 1000 + seed)
        if not shortfall:
            reached.append(labels[probabilities >= found.value].mean())
    assert len(reached) > 100
    assert np.mean(np.array(reached) >= precision) >= 0.9
    assert np.mean(reached) < precision + 0.4 * (1 - precision) + 0.01


def test_too_few_pairs_are_told_from_a_poor_model():
    labels, probabilities = calibrated(4000, 0)
    best, shortfall = thresholds.threshold_for(0.95, labels[:60], probabilities[:60], 3)
    assert (shortfall, best.right) == ("too few pairs", best.called)

    # A model whose precision levels off at 0.7, but for three lucky pairs at the very top.
    labels &= np.random.default_rng(0).random(4000) < 0.7
    labels[np.argsort(probabilities)[-3:]] = 1
    best, shortfall = thresholds.threshold_for(0.95, labels, probabilities, 4)
    assert shortfall == "not reached"
    assert best.precision.value == precision_score(labels, probabilities >= best.value)
    assert 0.65 < best.precision.value < 0.9


def test_the_precision_at_another_rate_is_a_weighted_one():
    labels, probabilities = calibrated(40_000, 0)
    weights = np.where(labels == 1, 0.04 / labels.mean(), 0.96 / (1 - labels.mean()))
    found, _ = thresholds.threshold_for(0.8, labels, probabilities, 3, rate=0.04)
    called = probabilities >= found.value
    assert found.precision.value == pytest.approx(
        precision_score(labels, called, sample_weight=weights)
    )
    assert (found.called, found.right) == (called.sum(), labels[called].sum())


def test_thresholds_and_intervals():
    rng = np.random.default_rng(0)
    chances = rng.random(400).round(2)
    labels = (rng.random(400) < chances).astype(int)
    precision, recall = thresholds.precision_and_recall(labels, chances, np.array([0.5, 2]))
    called = chances >= 0.5
    assert recall.value[0] == metrics.recall_score(labels, called)
    wilson = stats.binomtest(labels[called].sum(), called.sum()).proportion_ci(method="wilson")
    expected = metrics.precision_score(labels, called), *wilson
    assert [part[0] for part in precision] == pytest.approx(expected, abs=1e-4)
    assert np.isnan(precision.value[1])

    auc = thresholds.auc(labels, chances)
    assert auc.value == pytest.approx(metrics.roc_auc_score(labels, chances))
    resampled = [
        metrics.roc_auc_score(labels[rows], chances[rows])
        for rows in rng.integers(400, size=(200, 400))
    ]
    assert auc.high - auc.value == pytest.approx(1.96 * np.std(resampled), rel=0.2)

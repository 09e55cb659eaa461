"""Simulated members: the broken ones are named, and the honest ones pass."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import ks_2samp

from competition.experiments.own_members import Member, fault, remark
from competition.models.evaluation.members import Reference

RATE, ROWS = 0.37, 3000


def simulate(seed, test_rows=1000, test_rate=RATE, skill=2.0, test_noise=1.0):
    """Our model and a member see each label through their own noise, and are calibrated."""
    rng = np.random.default_rng(seed)
    labels, hidden = (
        rng.random(rows) < rate for rows, rate in ((ROWS, RATE), (test_rows, test_rate))
    )

    def logits(truth, skill, noise=1.0):
        return logit(RATE) + skill * (skill * (truth - 0.5) + rng.normal(0, noise, len(truth)))

    reference = Reference(labels.astype(int), logits(labels, 2.0), logits(hidden, 2.0))
    trained, tested = expit(logits(labels, skill)), expit(logits(hidden, skill, test_noise))
    return reference, Member("mine", trained, tested, ("oof.csv", "test.csv")), rng


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"test_noise": 0.45},  # a mean of five folds
        {"test_noise": 0.9},  # a refit on all rows
        {"skill": 0.4},
        {"skill": 0.4, "test_noise": 0.45},
        {"skill": 3.5},
        {"test_rows": 15},
        {"test_rate": 0.17},
        {"test_rate": 0.02},
        {"test_rate": 0.02, "test_rows": 100},
        {"test_rate": 0.9},
    ],
)
def test_honest_members_pass(how):
    for seed in range(10):
        reference, member, _ = simulate(seed, **how)
        assert fault(member, reference, reference) is None
        assert remark(member, reference, shift=-1.0) is None


@pytest.mark.parametrize("test_rate", [RATE, 0.17])
@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda values, rng: rng.permutation(values), "not on the test pairs"),
        (lambda values, rng: 1 - values, "not on the test pairs"),
        (lambda values, rng: values.round(), "only 0 and 1"),
        (lambda values, rng: values / 5, "divided"),
        (lambda values, rng: values / 2, "divided"),
    ],
)
def test_a_broken_test_file_is_named(spoil, said, test_rate):
    reference, member, rng = simulate(0, test_rate=test_rate)
    found = fault(member._replace(test=spoil(member.test, rng)), reference, reference)
    assert found.startswith("test.csv")
    assert said in found


def test_a_file_that_was_made_in_sample_is_named():
    reference, member, _ = simulate(0)
    as_a_forest = 0.63 * reference.labels + 0.37 * member.out_of_fold
    found = fault(member._replace(out_of_fold=as_a_forest), reference, reference)
    assert found.startswith("oof.csv")
    assert "in sample" in found


def test_a_mild_fit_in_sample_is_named_too():
    reference, member, _ = simulate(0, test_rows=3000, skill=1.0)
    as_a_regression = 0.25 * reference.labels + 0.75 * member.out_of_fold
    assert "in sample" in fault(member._replace(out_of_fold=as_a_regression), reference, reference)
    assert not reference.keeps_its_means(as_a_regression, member.test)
    assert reference.pulled_by_labels(-100 * as_a_regression, -100 * member.test)


def test_a_mean_of_noisy_folds_drifts_and_keeps_its_means():
    reference, member, _ = simulate(0, test_rows=3000, skill=1.0, test_noise=0.45)
    assert ks_2samp(*member.logits).statistic > 0.1
    assert reference.keeps_its_means(*member.logits)


def test_a_useless_or_shifted_member_is_explained():
    reference, member, _ = simulate(0, test_rate=0.17)
    shifted = member._replace(test=expit(logit(member.test) - 1))
    assert fault(shifted, reference, reference) is None
    assert "shifted twice" in remark(shifted, reference, shift=-1.0)
    assert remark(shifted, reference, shift=0.0) is None
    backwards = member._replace(out_of_fold=1 - member.out_of_fold, test=1 - member.test)
    assert "runs the other way" in remark(backwards, reference, 0.0)
    reference, member, rng = simulate(0)
    in_fold_order = member._replace(out_of_fold=rng.permutation(member.out_of_fold))
    assert "may not match its ids" in remark(in_fold_order, reference, 0.0)

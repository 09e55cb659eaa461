"""Simulated members: the broken ones are named, and the honest ones pass."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import entropy, rankdata

from competition.experiments.own_members import Member, fault, remark
from competition.models.evaluation.members import Reference, fitted_in_sample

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


def fault_of(member, reference, shift=0.0):
    run = Member("base", expit(reference.out_of_fold), expit(reference.test))
    return fault(member, run, reference.labels, reference, shift)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"test_noise": 0.45},  # a mean of five folds
        {"test_noise": 0.9},  # a refit on all rows
        {"skill": 0.4},
        {"skill": 0.4, "test_noise": 0.45},
        {"skill": 2.6},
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
        assert fault_of(member, reference) is None
        assert remark(member, reference, shift=-1.0) is None


@pytest.mark.parametrize("test_rate", [RATE, 0.17])
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda values, rng: rng.permutation(values), id="shuffled"),
        pytest.param(lambda values, rng: np.append(values[:750], np.zeros(250)), id="part zeros"),
        pytest.param(lambda values, rng: values.round(), id="rounded"),
        pytest.param(lambda values, rng: 1 - values, id="the other class"),
        pytest.param(lambda values, rng: values / 5, id="divided by five"),
        pytest.param(lambda values, rng: values / 2, id="divided by two"),
        pytest.param(lambda values, rng: expit(values), id="a sigmoid twice"),
    ],
)
def test_files_that_do_not_belong_together_are_both_named(spoil, test_rate):
    reference, member, rng = simulate(0, test_rate=test_rate)
    assert fault_of(member, reference) is None
    found = fault_of(member._replace(test=spoil(member.test, rng)), reference)
    assert found.startswith("oof.csv and test.csv do not belong together")


def test_ranks_in_the_test_file_alone_are_named_for_a_member_that_reads_what_ours_does():
    reference, member, _ = simulate(0)
    ours = reference.out_of_fold, reference.test
    trained, tested = (expit(0.7 * a + 0.3 * b) for a, b in zip(ours, member.logits, strict=True))
    member = member._replace(out_of_fold=trained, test=tested)
    assert fault_of(member, reference) is None
    ranked = member._replace(test=rankdata(tested) / len(tested))
    assert "do not belong together" in fault_of(ranked, reference)


def test_the_divergence_of_a_worked_example():
    ours = np.tile(logit([0.2, 0.8]), 5)  # the rate is a half on both sides, so rows weigh the same
    found = Reference((ours > 0).astype(int), ours, ours).risen_divergence(
        expit(ours), np.full(10, 0.5)
    )
    assert found[1:] == pytest.approx(
        [0, entropy([0.5, 0.5], [0.2, 0.8]) + entropy([0.2, 0.8], [0.5, 0.5])]
    )


@pytest.mark.parametrize("transform", [np.asarray, lambda values: rankdata(values) / len(values)])
@pytest.mark.parametrize("own_label", [0.63, 0.4])  # as in a forest, and in an overfitted booster
def test_a_file_that_was_made_in_sample_is_named(own_label, transform):
    reference, member, _ = simulate(0)
    fitted = own_label * reference.labels + (1 - own_label) * member.out_of_fold
    member = member._replace(out_of_fold=transform(fitted), test=transform(member.test))
    assert fault_of(member, reference).startswith("oof.csv has about half the loss of base")


def test_an_honest_member_with_a_third_of_our_loss_cannot_be_told_from_a_fit_in_sample():
    reference, member, _ = simulate(0, skill=3.5)
    assert "most likely predicted in sample" in fault_of(member, reference)


def test_columns_are_named_if_they_leak_alone_or_only_together():
    reference, _, rng = simulate(0)
    labels, logits = reference.labels, reference.out_of_fold
    honest = {"noise": rng.random(ROWS), "ours": logits, "one value": np.ones(ROWS)}
    assert not fitted_in_sample(honest | {"missing": np.full(ROWS, np.nan)}, labels, logits)
    assert fitted_in_sample(honest | {"leak": -100.0 * labels}, labels, logits) == ["leak"]
    thirds = {str(k): np.where(np.arange(ROWS) % 3 == k, labels, np.nan) for k in range(3)}
    assert fitted_in_sample(thirds, labels, logits) == list(thirds)


def test_a_useless_or_shifted_member_is_explained():
    reference, member, _ = simulate(0, test_rate=0.17)
    shifted = member._replace(test=expit(logit(member.test) - 1))
    assert fault_of(shifted, reference, shift=-1.0) is None
    assert "shifted twice" in remark(shifted, reference, shift=-1.0)
    assert remark(shifted, reference, shift=0.0) is None
    backwards = member._replace(out_of_fold=1 - member.out_of_fold, test=1 - member.test)
    assert "runs the other way" in remark(backwards, reference, 0.0)
    reference, member, rng = simulate(0)
    in_fold_order = member._replace(out_of_fold=rng.permutation(member.out_of_fold))
    assert "may not match its ids" in remark(in_fold_order, reference, 0.0)

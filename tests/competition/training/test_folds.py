"""Cross-validation that a competitor can trust: folds, samples, labels and the prior."""

import pandas as pd
import pytest

from competition import InputError, run
from tests.support import (
    SAMPLE,
    TINY,
    config_with,
    run_options,
)

QUICK = {"config": TINY, "vectors": "train", "models": ["ngram"], "preset": "quick"}


def sample():
    return pd.read_csv(SAMPLE / "train.csv")


def with_swapped_copies(table):
    swapped = table.rename(columns={"question1": "question2", "question2": "question1"})
    return pd.concat([table, swapped.assign(id=table["id"] + 1000)], ignore_index=True)


def test_swapped_copies_do_not_flatter_the_loss():
    options = QUICK | {"config": {"fold_grouping": "rows"}}
    plain, doubled = (run(one, **options) for one in (sample(), with_swapped_copies(sample())))
    assert doubled.out_of_fold["fold"].tolist() == plain.out_of_fold["fold"].tolist() * 2
    assert doubled.scores["ngram"]["log_loss"] > 0.8 * plain.scores["ngram"]["log_loss"]


@pytest.mark.slow
def test_a_users_own_folds_are_followed_and_checked(caplog):
    table = sample().assign(split=lambda rows: 1 + rows.index % 4)
    test = pd.read_csv(SAMPLE / "test.csv")
    result = run(table, test, columns="fold=split", **QUICK)
    assert result.out_of_fold["fold"].tolist() == (table["split"] - 1).tolist()
    assert "fold" not in caplog.text

    doubled = with_swapped_copies(table)
    doubled.loc[len(table) : len(table) + 2, "split"] = 4
    run(doubled, columns="fold=split", **QUICK)
    assert "copies of 3 pair(s) in different folds" in caplog.text
    assert "Likely leak" in caplog.text

    for split, message in ((table["is_duplicate"], "every pair of"), (7, "1 different value")):
        with pytest.raises(InputError, match=message):
            run(table.assign(split=split), columns="fold=split", **QUICK)
    with pytest.raises(InputError, match="line 1: this pair has no fold"):
        run(table.assign(split=table["split"].where(table.index > 0)), columns="fold=split")


@pytest.mark.slow
def test_only_fold_seed_changes_the_folds(qqp, rerun, finished):
    def folds(folder):
        return pd.read_parquet(folder / "out/oof.parquet")["fold"].tolist()

    qqp(*run_options(rerun, seed=3, models="ngram"))
    assert folds(rerun) == folds(finished)
    other = run_options(rerun, config=config_with(rerun, "fold_seed = 3"), models="ngram")
    qqp(*other)
    assert folds(rerun) != folds(finished)
    extra = [finished / "out" / name for name in ("oof.parquet", "test_predictions.parquet")]
    assert "differs from this run's folds" in qqp(*other, "--extra", *extra, status=2).err

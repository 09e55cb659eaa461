"""Each trick lowers the cross-validated loss, and none is called better."""

import numpy as np
import pandas as pd
import pytest

from competition import blend, compare, run, runs
from tests.support import SAMPLE

pytestmark = pytest.mark.slow

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
CONFIG = {"folds": 3, "fold_grouping": "rows", "graph": False}


@pytest.fixture(scope="module")
def beside_base(tmp_path_factory):
    """Make a run beside `base`, and return their comparison and the two rows of the leaderboard."""
    folder = tmp_path_factory.mktemp("runs")
    usual = {"preset": "quick", "vectors": "train", "models": ["ngram"], "config": CONFIG}
    usual |= {"train": TRAIN, "test": TEST, "out": folder, "cache": folder / "cache"}
    run(name="base", **usual)

    def make(name, **changes):
        run(name=name, **usual | changes)
        board = runs(out=folder).set_index("name").loc[["base", name]]
        return compare("base", name, out=folder), board

    make.out = folder
    return make


def with_a_word_dropped():
    shorter = TRAIN["question1"].str.split(n=1).str[1]
    return TRAIN.assign(question1=shorter, parent=TRAIN["id"], id=TRAIN["id"] + 1000)


def pseudo_labelled():
    labels = np.arange(len(TEST)) % 2
    return TEST.drop(columns="test_id").assign(id=2000 + TEST.index, is_duplicate=labels, parent="")


@pytest.mark.parametrize("added", [with_a_word_dropped, pseudo_labelled])
def test_appended_rows_get_no_verdict_and_a_table_of_their_own(beside_base, added):
    table, board = beside_base(added.__name__, train=pd.concat([added(), TRAIN]))
    assert set(table["verdict"]) == {"no verdict"}
    assert "--train-only" in table.attrs["verdict"]
    assert table["change"].notna().all()
    assert board["group"].nunique() == board["differs"].nunique() == 2


def test_more_folds_get_no_verdict_and_bias_a_blend(qqp, beside_base):
    table, board = beside_base("six", config=CONFIG | {"folds": 6})
    assert "No verdict: base has 3 folds by rows, and six has 6" in table.attrs["verdict"]
    assert board["group"].nunique() == 2
    assert "with 6 folds by rows" in " ".join(qqp("runs", "--out", beside_base.out).out.split())
    assert "weights are biased" in blend(["base", "six"], out=beside_base.out).attrs["notes"][0]


def test_an_in_sample_column_is_flagged_even_with_no_drift(beside_base):
    noise = np.random.default_rng(0).normal(0, 0.1, len(TRAIN))
    on_test = pd.read_parquet(beside_base.out / "history/base/test_predictions.parquet")["ngram"]
    extra = (
        TRAIN[["id"]].assign(mine=(TRAIN["is_duplicate"] + noise).rank(pct=True)),
        TEST[["test_id"]].assign(mine=on_test.rank(pct=True)),
    )
    table, board = beside_base("ranked", extra=extra)
    assert table.attrs["verdict"].startswith("No verdict")
    assert board["rank"].isna().tolist() == [False, True]
    assert "Likely leak in mine" in board["likely_leak"]["ranked"]


def test_train_only_rows_compare_row_by_row_unless_they_are_pseudo_labelled(beside_base):
    table, board = beside_base("augmented", train_only=with_a_word_dropped())
    assert table.attrs["verdict"].startswith("By final_stack")
    assert "--train-only" in table.attrs["differences"]
    assert (board["group"].nunique(), board["rank"].notna().all()) == (1, True)

    outside = pd.DataFrame({"question1": [f"x{n}" for n in range(6000)], "question2": "y"})
    outside = outside.assign(is_duplicate=0, parent="")
    table, board = beside_base("pseudo", train_only=[outside, pseudo_labelled()])
    assert table.attrs["verdict"].startswith("No verdict")
    assert "optimistic" in board["likely_leak"]["pseudo"]


def test_rows_that_name_their_parents_are_no_pseudo_labels_and_keep_the_test_rows(qqp, beside_base):
    test = TEST.assign(is_duplicate=TEST.index % 2)
    # As in a transitive closure: each is made from two training pairs, and is a test pair too.
    closure = pd.DataFrame(
        {"question1": TRAIN["question1"][:9], "question2": TRAIN["question2"][1:10].array}
    )
    closure = closure.assign(is_duplicate=1, parent=[f"{row};{row + 1}" for row in range(9)])
    test = pd.concat([test, closure.assign(test_id=closure.index + 100)])
    beside_base("labelled", test=test)
    beside_base("closure", test=test, train_only=closure)
    board = runs(out=beside_base.out).set_index("name").loc[["labelled", "closure"]]
    assert board["rank"].notna().all()
    assert board["test_pairs"].tolist() == [59, 59]
    said = qqp("compare", "labelled", "closure", "--out", beside_base.out).out
    assert all(f"{loss:.5f}" in said for loss in board["test_log_loss"])
    assert "9 test pairs are among closure's" in said


def test_another_seed_gets_no_verdict(beside_base):
    assert "the size of the seed's luck" in beside_base("seed", seed=1)[0].attrs["verdict"]
    table, _ = beside_base("seed_and_more", seed=1, config=CONFIG | {"drop": ["fuzzy"]})
    assert table.attrs["verdict"].startswith("By final_stack")


@pytest.mark.parametrize(("count", "has_verdict"), [(5, True), (50, False)])
def test_fixing_a_few_labels_gets_a_verdict(beside_base, count, has_verdict):
    fixed = TRAIN.assign(is_duplicate=TRAIN["is_duplicate"] ^ (TRAIN.index < count))
    verdict = beside_base(f"fixed{count}", train=fixed)[0].attrs["verdict"]
    assert verdict.startswith("By final_stack") == has_verdict

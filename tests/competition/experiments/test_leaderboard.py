import pytest

from competition import compare, runs
from tests.support import run_options


@pytest.mark.slow
def test_the_leaderboard_ranks_runs_and_never_puts_a_leak_first(qqp, history):
    table = runs(out=history).set_index("name")
    assert table["log_loss"].idxmin() == table.index[-1] == "leaky"
    assert table["rank"].fillna(0).tolist() == [1, 2, 0]
    assert table["log_loss"][:2].is_monotonic_increasing
    second = compare(*table.index[:2], out=history).loc["final_stack", ["change", "error"]]
    assert table.iloc[1][["difference", "error"]].tolist() == pytest.approx(second.tolist())
    assert {"models=['ngram']", "seed=3"} <= set(table.loc["lean", "changed"].split("; "))
    assert "Likely leak in mine" in qqp("runs", "--out", history).out


@pytest.mark.slow
def test_runs_on_other_rows_are_ranked_apart(qqp, rerun):
    qqp(*run_options(rerun, rows=100, models="ngram", name="few"))
    assert runs(out=rerun / "out")[["group", "rank", "pairs"]].to_numpy().tolist() == [
        [1, 1, 100],
        [2, 1, 212],
    ]

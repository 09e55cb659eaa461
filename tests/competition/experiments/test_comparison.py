import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from tests.support import (
    SAMPLE,
    config_with,
    run_options,
    sample_rows,
)

HOSTILE = "Is <img src=x onerror=alert(1)> plum jam safe?"
PLANTED = pd.DataFrame(
    [
        ("both-1", "Is plum jam red?", "Is plum jam blue?", 1),
        ("both-0", "Is plum jam blue?", "Is plum jam red?", 0),
        ("itself", HOSTILE, HOSTILE, 0),
        ("link-1", "Why A?", "Why B?", 1),
        ("link-2", "Why C?", "Why B?", 1),
        ("chain", "Why A?", "Why C?", 0),
        ("empty", "", "", 0),
    ],
    columns=["id", "question1", "question2", "is_duplicate"],
)
TABLE = pd.concat([pd.read_csv(SAMPLE / "train.csv", dtype={"id": str}), PLANTED])


def kept(folder, name, table="oof"):
    return pd.read_parquet(folder / "out" / "history" / name / f"{table}.parquet")


@pytest.mark.slow
def test_compare_and_blend(qqp, rerun):
    out = ["--out", rerun / "out"]
    qqp(
        *run_options(
            rerun, name="no-graph", test_prior=0.1, config=config_with(rerun, "graph = false")
        )
    )
    qqp(*run_options(rerun, name="graph"))
    assert "already" in qqp(*run_options(rerun, name="graph"), status=2).err
    assert "letters" in qqp(*run_options(rerun, name="../up"), status=2).err

    shown = qqp("compare", *out).out
    assert shown == qqp("compare", "no-graph", "graph", *out).out
    assert re.search(r"graph +False +True", shown)
    assert "graph is better than no-graph" in shown
    assert "worse than" in qqp("compare", "graph", "no-graph", *out).out
    old, new = (
        -np.log(abs(rows["final_stack"] - 1 + rows["is_duplicate"]))
        for rows in (kept(rerun, "no-graph"), kept(rerun, "graph"))
    )
    assert f"{(new - old).mean():+.5f} ± {stats.sem(new - old):.5f}" in shown
    assert "no-graph, graph" in qqp("compare", "graph", "other", *out, status=2).err

    shown = qqp("blend", "no-graph", "graph", *out, "--output", rerun / "b.csv").out
    weights = [float(re.search(rf"\n +{name} +(\S+)", shown)[1]) for name in ("no-graph", "graph")]
    tested = [
        logit(kept(rerun, name, "test_predictions")["final_stack"])
        for name in ("no-graph", "graph")
    ]
    shift = logit(0.1) - logit(kept(rerun, "graph")["is_duplicate"].mean())
    expected = expit(np.dot(weights, tested) + shift)
    assert pd.read_csv(rerun / "b.csv")["is_duplicate"].to_numpy() == pytest.approx(
        expected, abs=1e-3
    )

    qqp(*run_options(rerun, name="few", rows=100, models="ngram"))
    assert len(kept(rerun, "few")) == 100 < kept(rerun, "few")["id"].max()
    refused = qqp("blend", "graph", "few", *out, "--output", rerun / "b.csv", status=2)
    assert "different training rows" in refused.err


@pytest.mark.slow
def test_compare_sees_other_vectors_under_the_same_name(qqp, tmp_path):
    words = {word for row in sample_rows() for word in " ".join(row[1:3]).lower().split()}
    for value in (1, 2):
        lines = [f"{word} {len(word)} {value}\n" for word in sorted(words)]
        (tmp_path / "vectors.txt").write_text("".join(lines), "utf-8")
        qqp(*run_options(tmp_path, vectors=tmp_path / "vectors.txt", models="ngram"))
    assert "words and vectors" in qqp("compare", "--out", tmp_path / "out").out


@pytest.mark.slow
def test_compare_names_the_pair_that_changed_most(qqp, rerun, monkeypatch):
    monkeypatch.setattr("competition.cli.terminal.results.width", 300)
    qqp(*run_options(rerun, models="ngram"))
    old, new = map(pd.read_parquet, sorted(rerun.glob("out/history/*/oof.parquet")))
    right = [
        np.where(one["is_duplicate"], one["final_stack"], 1 - one["final_stack"])
        for one in (old, new)
    ]
    said = qqp("compare", "--out", rerun / "out").out
    for row in (np.argmax(right[1] / right[0]), np.argmin(right[1] / right[0])):
        assert TABLE["question1"].iloc[row] in said
    assert "Slices where final_stack" in said
    assert len({path.stat().st_ino for path in rerun.glob("out/history/*/questions-*")}) == 1
    for path in rerun.glob("out/history/*/slices.parquet"):  # as in runs of an earlier release
        path.unlink()
    assert "Label: 1" in qqp("compare", "--out", rerun / "out").out


def sample():
    return pd.read_csv(SAMPLE / "train.csv")


@pytest.mark.slow
def test_compare_uses_the_rows_that_agree(qqp, tmp_path):
    def run_on(table, name):
        table.to_csv(tmp_path / "train.csv", index=False)
        options = {"data": None, "train": tmp_path / "train.csv", "models": "ngram", "name": name}
        qqp(*run_options(tmp_path, preset="quick", **options))
        return pd.read_parquet(tmp_path / "out" / "oof.parquet").set_index("id")

    mended = sample()
    mended.loc[:1, "is_duplicate"] ^= 1
    run_on(sample(), "before")
    kept = run_on(mended[:-1].sample(frac=1, random_state=0), "after").drop(mended["id"][:2])
    shown = qqp("compare", "--out", tmp_path / "out").out
    assert "left out 3 of before's and 2 of after's" in shown
    assert f"{log_loss(kept['is_duplicate'], kept['text_stack']):.5f}" in shown

    run_on(sample().assign(question1="Why " + sample()["question1"]), "other")
    assert "do not line up" in qqp("compare", "--out", tmp_path / "out", status=2).err

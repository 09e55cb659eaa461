"""Naming, comparing and blending runs, and seeing where one goes wrong."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from competition.models.stacking.blend import held_out_blend, mixing_weights
from tests.support import SAMPLE, config_with, run_options, sample_rows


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


def test_a_blends_loss_is_not_fitted_on_its_own_rows():
    rng = np.random.default_rng(0)
    true, noise = rng.normal(0, 2, (2, 20_000))
    labels, folds = (rng.random(len(true)) < expit(true)).astype(int), np.arange(len(true)) % 3
    logits = np.column_stack([true + noise, true - 3 * noise, -true])
    assert mixing_weights(logits, labels) == pytest.approx([0.75, 0.25, 0], abs=0.02)
    one, other = (held_out_blend(logits, given, folds) for given in (labels, labels ^ (folds == 0)))
    assert np.array_equal(one[folds == 0], other[folds == 0])
    assert not np.array_equal(one, other)


def test_a_log_with_notes_gains_columns_and_loses_nothing(qqp, rerun):
    log = rerun / "out" / "runs.csv"
    log.write_bytes(b"time;changed_settings;my note;final_stack\r\nearlier;;caf\xe9;0.5\r\n")
    qqp(*run_options(rerun, name="later"))
    runs = pd.read_csv(log, sep=";", encoding="cp1252", keep_default_na=False)
    assert runs[["my note", "name"]].to_numpy().tolist() == [["café", ""], ["", "later"]]
    rows = kept(rerun, "later")
    assert runs["final_stack"].tolist() == [
        0.5,
        round(log_loss(rows["is_duplicate"], rows["final_stack"]), 5),
    ]


def test_mistakes_and_slices(finished):
    pairs = pd.read_csv(SAMPLE / "train.csv")
    rows = pd.read_parquet(finished / "out" / "oof.parquet")
    gaps = abs(rows["final_stack"] - rows["is_duplicate"]).sort_values(
        ascending=False, kind="stable"
    )
    listed = pd.read_csv(finished / "out" / "mistakes.csv")
    assert listed["question2"].tolist() == pairs["question2"][gaps[gaps > 0.5].index].tolist()

    ends = pairs.assign(fold=rows["fold"]).melt(["id", "fold"], ["question1", "question2"])
    seen = (ends.groupby("value")["fold"].transform("nunique") > 1).groupby(ends["id"]).any()
    new = rows[~seen]
    page = (finished / "out" / "report.html").read_text("utf-8")
    loss = log_loss(new["is_duplicate"], new["text_stack"])
    assert re.search(rf"Neither</td><td>{len(new)}</td>.*<td>{loss:.4f}</td>", page)


@pytest.mark.slow
def test_compare_sees_other_vectors_under_the_same_name(qqp, tmp_path):
    words = {word for row in sample_rows() for word in " ".join(row[1:3]).lower().split()}
    for value in (1, 2):
        lines = [f"{word} {len(word)} {value}\n" for word in sorted(words)]
        (tmp_path / "vectors.txt").write_text("".join(lines), "utf-8")
        qqp(*run_options(tmp_path, vectors=tmp_path / "vectors.txt", models="ngram"))
    assert "words and vectors" in qqp("compare", "--out", tmp_path / "out").out

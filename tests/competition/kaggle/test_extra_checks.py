import json

import numpy as np
import pandas as pd
import pytest

from competition.outputs.history import PastRun
from tests.support import (
    SAMPLE,
    read_csv,
    run_options,
)

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))


@pytest.mark.slow
def test_a_spoiled_test_file_stops_a_run_and_a_blend_unless_it_is_trusted(qqp, rerun):
    trained = pd.read_parquet(rerun / "out/oof.parquet")[["id", "text_stack"]]
    tested = pd.read_parquet(rerun / "out/test_predictions.parquet")[["test_id", "text_stack"]]
    trained.to_csv(rerun / "oof.csv")
    tested.to_csv(rerun / "sound.csv")
    tested.assign(text_stack=1 - tested["text_stack"]).to_csv(rerun / "spoiled.csv")
    blending = ["blend", rerun / "out", "--output", rerun / "blend.csv"]
    for command in (blending, run_options(rerun)):
        command += ["--extra", rerun / "oof.csv"]
        refusal = qqp(*command, rerun / "spoiled.csv", status=2).err
        assert "spoiled.csv" in refusal
        assert ("oof.csv" in refusal) == (command is blending)
        assert (rerun / "blend.csv").exists() == (command is not blending)
        qqp(*command, rerun / "sound.csv")
        qqp(*command, rerun / "spoiled.csv", "--trust-extra")


def metrics_of(folder):
    return json.loads((folder / "out" / "metrics.json").read_bytes())


def test_a_leaky_column_is_named_and_an_honest_one_is_not(qqp, rerun):
    rng = np.random.default_rng(0)
    leak = TRAIN["is_duplicate"] + rng.normal(0, 0.05, len(TRAIN))
    pd.DataFrame({"id": TRAIN["id"], "leaky": leak, "fair": rng.random(len(TRAIN))}).to_csv(
        rerun / "a.csv"
    )
    columns = {
        "test_id": TEST["test_id"],
        "leaky": rng.normal(0.4, 0.1, 50),
        "fair": rng.random(50),
    }
    pd.DataFrame(columns).to_csv(rerun / "b.csv")
    said = qqp(
        *run_options(rerun, name="mine"),
        "--trust-extra",
        "--extra",
        rerun / "a.csv",
        rerun / "b.csv",
    ).err
    assert metrics_of(rerun)["likely_leaks"] == ["leaky"]
    first = next(path.name for path in (rerun / "out/history").glob("2*") if path.is_dir())
    out = ["--out", rerun / "out"]
    shown = [said, qqp("compare", *out).out, (rerun / "out/report.html").read_text("utf-8")]
    shown.append(qqp("blend", first, "mine", *out, "--output", rerun / "blend.csv").out)
    assert all("Likely leak in leaky" in text for text in shown)
    assert read_csv(rerun / "out/history/mine/submission.csv") == read_csv(
        rerun / "out/submission.csv"
    )


def test_an_honest_feature_that_drifts_is_not_called_a_leak(qqp, rerun):
    TRAIN[["id"]].assign(mine=TRAIN["question1"].str.len()).to_csv(rerun / "a.csv")
    TEST[["test_id"]].assign(mine=TEST["question1"].str.len() + 100).to_csv(rerun / "b.csv")
    qqp(*run_options(rerun), "--extra", rerun / "a.csv", rerun / "b.csv")
    assert metrics_of(rerun)["shifts"]["mine"] > 0.9
    assert not metrics_of(rerun)["likely_leaks"]


def test_a_run_that_was_flagged_for_its_drift_stays_flagged(finished):
    recorded = metrics_of(finished) | {"likely_leaks": ["mine"], "too_good": []}
    (warning,) = PastRun(finished, recorded, "old").leak_warnings
    assert warning.startswith("Likely leak in mine")

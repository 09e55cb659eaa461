import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

from competition.features.arrays import Feature
from competition.models.stacking.stack import StackSettings
from competition.runtime.compute import Compute
from competition.training import importance
from competition.training.booster_fit import StackData
from competition.training.stacks import fit_stack


@pytest.mark.parametrize("stack", ["text_stack", "final_stack"])
def test_the_saved_effects_add_up_to_each_folds_logit(finished, stack):
    rows = pd.read_parquet(finished / "out/shap.parquet").query("stack == @stack")
    pairs = rows.groupby("id").agg({"effect": "sum", "base": "first", "fold": "first"})
    held_out = pd.read_parquet(finished / "out/oof.parquet").set_index("id").loc[pairs.index]
    assert len(pairs) == 212
    assert pairs["fold"].equals(held_out["fold"])
    added_up = (pairs["base"] + pairs["effect"]).to_numpy()
    assert added_up == pytest.approx(logit(held_out[stack].to_numpy()), abs=1e-4)
    values = rows.query("feature == 'ngram'").set_index("id")["value"][pairs.index].to_numpy()
    assert values == pytest.approx(logit(held_out["ngram"].to_numpy()), abs=1e-4)


def test_a_family_of_noise_cannot_be_told_from_zero(monkeypatch):
    rng = np.random.default_rng(0)
    columns = {"signal": rng.normal(size=2000), "noise": rng.normal(size=2000)}
    labels = (columns["signal"] + rng.normal(size=2000) > 0).astype(int)
    features = [Feature(name, name, "") for name in columns]
    data = StackData(features, columns, labels, np.arange(2000) % 4, 2000)
    by_fold, measure = [], importance.importance
    monkeypatch.setattr(
        importance, "importance", lambda *given: by_fold.append(measure(*given)) or by_fold[-1]
    )
    families = fit_stack(data, StackSettings(), 0, Compute()).importance.families
    assert families["family"].tolist() == ["signal", "noise"]
    assert families["is_clear"].tolist() == [True, False]
    expected = stats.sem([one["permuted"] for one in by_fold])
    assert families["permuted_error"].to_numpy() == pytest.approx(expected)


def test_the_errors_are_shown_and_an_older_run_shows_what_it_has(qqp, rerun):
    path = rerun / "out/metrics.json"
    metrics = json.loads(path.read_bytes())
    families = metrics["stacks"]["final_stack"]["families"]
    table = pd.read_csv(rerun / "out/importance.csv").query("stack == 'final_stack'")
    errors = table.groupby("family")["family_error"].first()
    assert errors[families[0]["family"]] == pytest.approx(families[0]["permuted_error"], abs=1e-6)
    assert f"{families[0]['permuted_error']:.4f}" in qqp("importance", "--out", rerun / "out").out
    for family in families:
        del family["permuted_error"], family["is_clear"]
    path.write_text(json.dumps(metrics))
    shown = qqp("importance", "--out", rerun / "out").out
    assert f"{families[0]['permuted']:+.4f}" in shown
    assert "±" not in shown

"""Inspecting, dropping, stacking and exporting features, also from Python."""

import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from competition import DuplicateClassifier, InputError, pair_features, run
from competition.nested_settings import flattened
from competition.settings import PRESETS, build_settings
from competition.training.sizes import WORK_SETTINGS
from tests.support import (
    SAMPLE,
    TINY,
    config_with,
    contents,
    read_csv,
    run_options,
    sized_settings,
)

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
SMALL = {"config": TINY, "vectors": "train", "device": "cpu"}


def metrics_of(folder):
    return json.loads((folder / "out" / "metrics.json").read_bytes())


@pytest.mark.parametrize("preset", PRESETS)
def test_the_rules_for_small_sets_never_raise_a_presets_sizes(preset):
    full = flattened(build_settings(PRESETS[preset]).model_dump())
    for rows in (50, 300, 4000, 30_000, 100_000):
        values = flattened(sized_settings(preset, rows).model_dump())
        assert all(values[name] <= full[name] for name in full if name.endswith(WORK_SETTINGS))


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


@pytest.mark.slow
def test_drop_retrains_no_base_model_and_the_run_says_where_it_is(qqp, rerun, finished):
    said = qqp(
        *run_options(rerun, config=config_with(rerun, 'drop = ["vectors", "clique", "gru"]'))
    ).err
    table = pd.read_csv(rerun / "out/importance.csv")
    assert not {"vectors", "gru"} & set(table["family"])
    assert ("clique" in set(table["feature"]), "core_min" in set(table["feature"])) == (False, True)
    new = set(contents(rerun / "cache")) - set(contents(finished / "cache"))
    assert not {"gru", "attention", "ngram"} & {path.name.split("-")[0] for path in new}
    assert re.findall(r"stage (\d+) of 11", said) == [str(number) for number in range(2, 12)]
    assert "attention, fold 3: held-out log loss" in said
    mistyped = config_with(rerun, 'drop = ["fuzy"]')
    assert "Did you mean fuzzy" in qqp(*run_options(rerun, config=mistyped), status=2).err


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
    said = qqp(*run_options(rerun, name="mine"), "--extra", rerun / "a.csv", rerun / "b.csv").err
    assert metrics_of(rerun)["likely_leaks"] == ["leaky"]
    first = next(path.name for path in (rerun / "out/history").glob("2*") if path.is_dir())
    out = ["--out", rerun / "out"]
    shown = [said, qqp("compare", *out).out, (rerun / "out/report.html").read_text("utf-8")]
    shown.append(qqp("blend", first, "mine", *out, "--output", rerun / "blend.csv").out)
    assert all("Likely leak in leaky" in text for text in shown)
    assert read_csv(rerun / "out/history/mine/submission.csv") == read_csv(
        rerun / "out/submission.csv"
    )


def test_another_runs_base_models_are_not_called_leaks(qqp, rerun):
    oof = pd.read_parquet(rerun / "out/oof.parquet")
    spread = oof[["id", "fold"]].assign(gru=oof["gru"], mine=oof["gru"])
    narrow = TEST[["test_id"]].assign(gru=oof["gru"].max(), mine=oof["gru"].max())
    spread.to_csv(rerun / "a.csv")
    narrow.to_csv(rerun / "b.csv")
    qqp(*run_options(rerun), "--extra", rerun / "a.csv", rerun / "b.csv")
    assert metrics_of(rerun)["likely_leaks"] == ["mine"]


@pytest.mark.slow
def test_best_toml_holds_only_what_the_search_changed(qqp, rerun):
    tune, best = (
        ["tune", "--model", "attention", *run_options(rerun, rows=150)],
        rerun / "out/best.toml",
    )
    assert "keep the preset" in qqp(*tune, "--trials", 1).out
    assert tomllib.loads(best.read_text()) == tomllib.loads(TINY.read_text())
    assert "not checked on all rows" in qqp(*tune, "--trials", 5).out
    searched = {"units", "learning_rate", "weight_decay", "dropout", "intra_attention"}
    assert {"epochs"} < set(tomllib.loads(best.read_text())["attention"]) <= {*searched, "epochs"}


def test_run_and_the_exported_matrix_match_the_command_line(qqp, rerun, tmp_path):
    result, out = run(TRAIN, TEST, cache=rerun / "cache", **SMALL), rerun / "out"
    pd.testing.assert_frame_equal(result.submission, pd.read_csv(out / "submission.csv"), atol=1e-6)
    assert result.scores == metrics_of(rerun)["models"]
    assert (
        result.importance["feature"].tolist()
        == pd.read_csv(out / "importance.csv")["feature"].tolist()
    )
    tested = pd.read_parquet(out / "test_predictions.parquet")
    assert result.model.predict(TEST) == pytest.approx(tested["text_stack"], abs=1e-5)

    qqp("features", "--from-run", out, "--output", tmp_path / "matrix")
    training, test = result.features()
    assert pd.read_parquet(tmp_path / "matrix/train.parquet").equals(training)
    assert pd.read_parquet(tmp_path / "matrix/test.parquet").equals(test)
    stack = result._outcome.last_stack
    assert 1 / (1 + np.exp(-stack.stack.score(dict(test.items())))) == pytest.approx(
        tested["final_stack"], abs=1e-5
    )
    hidden = pd.read_parquet(tmp_path / "matrix/known_fold_1.parquet")
    assert hidden.equals(result.features(1)[0][list(hidden)])
    assert not hidden.equals(training[list(hidden)])
    uses = pd.read_csv(tmp_path / "matrix/columns.csv").set_index("feature")["made_from_labels"]
    assert (uses["ratio"], uses["gru"][:11]) == ("No", "Out of fold")
    assert "would be lost" in qqp("features", "--from-run", out, "--output", out, status=2).err


@pytest.mark.slow
def test_run_needs_no_folder_and_no_test_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(TRAIN, models=["ngram"], **SMALL)
    assert (result.submission, result.features()[1], list(tmp_path.iterdir())) == (None, None, [])
    assert len(result.features()[0]) == len(TRAIN)


def test_pair_features_match_the_verb(qqp, tmp_path):
    qqp("features", SAMPLE / "test.csv", "--output", tmp_path / "f.parquet", "--vectors", "train")
    found = pair_features(TEST.set_index(TEST.index + 7), vectors="train")
    assert found.index[0] == 7
    assert found.reset_index(drop=True).equals(
        pd.read_parquet(tmp_path / "f.parquet").drop(columns="id")
    )


@pytest.mark.slow
def test_the_estimator_works_with_scikit_learn():
    texts, labels = (
        TRAIN[["question1", "question2"]].set_axis(["a", "b"], axis=1),
        TRAIN["is_duplicate"],
    )
    estimator = clone(DuplicateClassifier(models=["ngram"], **SMALL))
    assert cross_val_score(estimator, texts, labels, cv=2, scoring="roc_auc").mean() > 0.65
    probabilities = estimator.fit(texts.to_numpy(), labels == 1).predict_proba(texts)
    assert np.array_equal(estimator.predict(texts), probabilities[:, 1] > 0.5)
    with pytest.raises(InputError, match="two columns"):
        estimator.predict(TRAIN)

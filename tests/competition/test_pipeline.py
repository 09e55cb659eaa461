"""The `run`, `features` and `importance` commands, end to end."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from competition.columns.text import TextFeatures
from competition.nested_settings import flattened
from competition.settings import PRESETS, build_settings
from tests.support import (
    SAMPLE,
    TINY,
    config_with,
    contents,
    read_csv,
    run_options,
    sample_rows,
    sized_settings,
    write_csv,
)

MODELS = ["gru", "attention", "ngram", "text_stack", "final_stack"]


def metrics_of(folder):
    return json.loads((folder / "out" / "metrics.json").read_bytes())


def submitted(folder):
    return pd.read_csv(folder / "out" / "submission.csv")["is_duplicate"].to_numpy()


def retrained(folder, finished):
    """The kinds of cache entry that `folder` has beyond those of the first run."""
    new = set(contents(folder / "cache")) - set(contents(finished / "cache"))
    return {path.name.split("-")[0] for path in new}


def test_outputs(finished):
    out = finished / "out"
    submission = read_csv(out / "submission.csv")
    assert submission[0] == ["test_id", "is_duplicate"]
    assert [row[0] for row in submission] == [row[0] for row in sample_rows("test")]
    predictions, oof = (
        pd.read_parquet(out / f"{name}.parquet") for name in ("test_predictions", "oof")
    )
    assert list(predictions) == ["test_id", *MODELS]
    assert list(oof) == ["id", "fold", "is_duplicate", *MODELS]
    assert submitted(finished) == pytest.approx(predictions["final_stack"], abs=1e-6)
    for name, figures in metrics_of(finished)["models"].items():
        assert figures["log_loss"] == pytest.approx(log_loss(oof["is_duplicate"], oof[name]))
    guessing = log_loss(oof["is_duplicate"], np.full(len(oof), oof["is_duplicate"].mean()))
    assert metrics_of(finished)["models"]["text_stack"]["log_loss"] < guessing - 0.1


@pytest.mark.slow
def test_the_same_seed_gives_the_same_bytes(qqp, finished, tmp_path):
    qqp(*run_options(tmp_path))
    for name in ("submission.csv", "oof.parquet", "test_predictions.parquet", "model/model.json"):
        assert (tmp_path / "out" / name).read_bytes() == (finished / "out" / name).read_bytes()
    qqp(*run_options(tmp_path, seed=1))
    assert not np.array_equal(submitted(tmp_path), submitted(finished))


def test_a_stack_setting_retrains_no_network_and_is_logged(qqp, rerun, finished):
    config = rerun / "more.toml"
    config.write_text(TINY.read_text().replace("rounds = 30", "rounds = 31"))
    qqp(*run_options(rerun, config=config))
    assert "lightgbm" in retrained(rerun, finished)
    assert not {"gru", "attention", "ngram", "features", "lexicon"} & retrained(rerun, finished)
    runs = pd.read_csv(rerun / "out" / "runs.csv")
    assert "text_stack.lightgbm.rounds=31" in runs["changed_settings"][1]
    for kept, folder in zip(runs["submission"], (finished, rerun), strict=True):
        assert read_csv(rerun / "out" / kept) == read_csv(folder / "out" / "submission.csv")


@pytest.mark.slow
def test_a_changed_label_retrains_the_networks(qqp, rerun, finished):
    rows = sample_rows()
    rows[1][3] = str(1 - int(rows[1][3]))
    qqp(*run_options(rerun, train=write_csv(rerun / "train.csv", rows)))
    assert {"gru", "attention", "ngram"} <= retrained(rerun, finished)


def test_test_labels_ids_and_chunks_change_no_prediction(qqp, rerun, finished):
    labels = np.arange(50) % 2
    rows = [
        [f"00{row[0]}", *row[1:], label]
        for row, label in zip(sample_rows("test")[1:], labels, strict=True)
    ]
    test = write_csv(rerun / "test.csv", [["id", "q1", "q2", "label"], *rows])
    result = qqp(*run_options(rerun, test=test, config=config_with(rerun, "chunk_rows = 7")))
    assert submitted(rerun) == pytest.approx(submitted(finished), abs=1e-5)
    assert read_csv(rerun / "out" / "submission.csv")[1][0] == "000"
    scored = metrics_of(rerun)["models"]["final_stack"]["test"]["log_loss"]
    assert scored == pytest.approx(log_loss(labels, submitted(rerun)), abs=1e-4)
    assert f"{scored:.4f}" in result.out


@pytest.mark.slow
def test_folds_mirror_the_test_file(qqp, rerun, finished):
    assert metrics_of(finished)["fold_grouping"] == "rows"
    test = write_csv(rerun / "test.csv", [["q1", "q2"], ["A new question?", "Another?"]])
    qqp(*run_options(rerun, test=test, models="ngram"))
    pairs = pd.read_csv(SAMPLE / "train.csv").assign(
        fold=pd.read_parquet(rerun / "out/oof.parquet")["fold"]
    )
    assert (
        pairs.melt("fold", ["question1", "question2"]).groupby("value")["fold"].nunique().max() == 1
    )
    qqp(*run_options(rerun, test=test, config=config_with(rerun, 'fold_grouping = "rows"')))
    assert metrics_of(rerun)["fold_grouping"] == "rows"


def test_a_small_test_file_of_known_questions_gets_row_folds_and_a_warning(qqp, rerun):
    # Both of its questions together are under 1% of the training questions.
    test = write_csv(rerun / "test.csv", [["q1", "q2"], sample_rows()[1][2:0:-1]])
    said = qqp(*run_options(rerun, test=test, models="ngram")).err
    assert metrics_of(rerun)["fold_grouping"] == "rows"
    assert "1 of the 1 test pairs are also training pairs" in said


@pytest.mark.slow
def test_random_labels_over_hubs_score_at_chance(qqp, tmp_path):
    """Any label that reached its own row, through a base model or the graph, would show here."""
    rng = np.random.default_rng(0)
    questions = [f"why is w{n} like w{rng.integers(300)}" for n in range(900)]
    # Three pairs in four touch one of 40 hubs, and some pairs occur twice.
    ends = np.c_[
        np.where(rng.random(2200) < 0.75, rng.integers(40, size=2200), 500),
        rng.integers(40, 900, 2200),
    ]
    ends[ends[:, 0] == 500, 0] = rng.integers(900, size=(ends[:, 0] == 500).sum())
    rows = [
        ["q1", "q2", "label"],
        *([questions[a], questions[b], rng.integers(2)] for a, b in ends),
    ]
    train = write_csv(tmp_path / "train.csv", rows[:2001])
    test = write_csv(tmp_path / "test.csv", rows[:1] + rows[2001:])
    qqp(*run_options(tmp_path, train=train, test=test))
    assert metrics_of(tmp_path)["fold_grouping"] == "rows"
    for name, figures in metrics_of(tmp_path)["models"].items():
        assert figures["log_loss"] > np.log(2) - 0.005, name
        assert figures["auc"] == pytest.approx(0.5, abs=0.05), name


@pytest.mark.slow
def test_training_alone_writes_a_model_and_a_report(qqp, rerun, monkeypatch):
    monkeypatch.chdir(rerun)
    out = rerun / "out"
    options = run_options(rerun, data=None, train=SAMPLE / "train.csv", models="ngram")
    qqp(*options)
    assert list(pd.read_parquet(out / "oof.parquet"))[3:] == ["ngram", "text_stack"]
    assert metrics_of(rerun)["fold_grouping"] == "questions"
    assert "no test pairs" in (out / "report.html").read_text("utf-8")
    assert not (out / "submission.csv").exists()  # the earlier run's, which history/ still has
    assert len(list(out.glob("history/*.csv"))) == 1
    assert 0 < float(qqp("predict", "--pair", "a", "b", "--model", out / "model").out) < 1
    assert "text_stack" in qqp("importance", "--out", out).out
    assert "text_stack.lightgbm" in qqp("tune", "--model", "lightgbm", "--trials", 1, *options).out


def test_without_the_graph_the_text_stack_is_submitted(qqp, rerun):
    qqp(
        *run_options(rerun, config=config_with(rerun, "graph = false", "seeds = 2"), models="ngram")
    )
    text_only = pd.read_parquet(rerun / "out" / "test_predictions.parquet")["text_stack"]
    assert submitted(rerun) == pytest.approx(text_only, abs=1e-6)


@pytest.mark.charts
@pytest.mark.slow
def test_extra_columns_join_by_id_and_get_importances(qqp, rerun):
    hints = [[row[0], int(row[3]) + int(row[0]) % 7 / 10] for row in sample_rows()[:0:-1]]
    test = write_csv(
        rerun / "b.csv", [["test_id", "=$hint$"], *([n, n % 2 * 1.5] for n in range(50))]
    )

    def run(rows, status=0):
        train = write_csv(rerun / "a.csv", [["id", "=$hint$"], *rows])
        return qqp(*run_options(rerun), "--extra", train, test, status=status)

    run(hints)
    assert roc_auc_score(np.arange(50) % 2, submitted(rerun)) > 0.9
    table = pd.read_csv(rerun / "out" / "importance.csv").query("stack == 'final_stack'")
    assert table.nlargest(1, "shap")[["feature", "family"]].values.tolist() == [
        ["'=$hint$", "extra"]
    ]
    assert "missing" in run(hints[1:], status=2).err
    assert "repeated" in run(hints + hints[:1], status=2).err
    assert "not a finite number" in run([*hints, ["x", "1,5"]], status=2).err
    assert "label itself" in run([[row[0], row[3]] for row in sample_rows()[1:]], status=2).err


@pytest.mark.charts
@pytest.mark.slow
def test_the_report_is_offline_and_escapes_questions(qqp, tmp_path):
    header, *rows = sample_rows()
    rows = [[row[0], f"<script>x</script> {row[1]}", *row[2:]] for row in rows]
    qqp(
        *run_options(tmp_path, train=write_csv(tmp_path / "t.csv", [header, *rows]), models="ngram")
    )
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.count("<script") == 1, "only the page's own"
    assert "&lt;script&gt;x" in page
    assert "Distribution of overlap_score" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_importance_ranks_what_the_run_wrote(qqp, finished, tmp_path):
    table = pd.read_csv(finished / "out" / "importance.csv")
    assert list(table) == [
        "stack",
        "feature",
        "family",
        "gain",
        "shap",
        "family_permuted",
        "family_error",
        "family_is_clear",
    ]
    for stack, by in (("text", "gain"), ("final", "shap")):
        shown = qqp("importance", "--out", finished / "out", "--stack", stack, "--by", by).out
        best = table[table["stack"] == f"{stack}_stack"].nlargest(1, by)["feature"].item()
        assert shown.split("Features in")[1].splitlines()[4].split()[0] == best
        assert ("structure" in shown) == (stack == "final")
    assert "no finished run" in qqp("importance", "--out", tmp_path, status=2).err


def test_the_features_command(qqp, tmp_path):
    def features(pairs, *options):
        qqp("features", pairs, "--output", tmp_path / "f.parquet", "--vectors", "train", *options)
        return pd.read_parquet(tmp_path / "f.parquet")

    few, train = write_csv(tmp_path / "few.csv", sample_rows()[:4]), SAMPLE / "train.csv"
    everything = features(train)
    assert list(everything) == ["id", *(feature.name for feature in TextFeatures.FEATURES)]
    assert features(few, "--train", train).equals(everything[:3])
    assert not features(few)["bm25_max"].equals(everything["bm25_max"][:3])


@pytest.mark.slow
def test_the_sample_announces_itself_and_spares_a_real_run(qqp, rerun, monkeypatch):
    monkeypatch.chdir(rerun)
    real = write_csv(rerun / "train.csv", sample_rows())
    qqp(*run_options(rerun, data=None, train=real, test=SAMPLE / "test.csv"))
    before = contents(rerun / "out")
    said = qqp(*run_options(rerun, data=None, vectors=None)).err.splitlines()
    assert all("SAMPLE" in line and "data/" in line for line in (said[0], said[-1]))
    assert before.items() <= contents(rerun / "out").items()
    assert (rerun / "out" / "sample" / "submission.csv").exists()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("data", "nowhere", "no such folder"),
        ("test", "nowhere.csv", "no such file"),
        ("vectors", "nowhere.txt", "no such file"),
        ("config", "nowhere.toml", "No such file"),
        ("train", sample_rows()[:6], "too few rows"),
        ("train", [row for row in sample_rows() if row[3] != "1"], "one class"),
        ("test", [["test_id", "question1"], ["0", "a"]], "no question2 column"),
        ("config", [["gru.unit = 3"]], "Did you mean gru.units"),
        ("config", [["folds = 1"]], "folds = 1"),
        ("config", [["folds ="]], "not valid TOML"),
        ("models", "gru,lstm", "unknown model 'lstm'"),
        ("test_prior", "1.5", "between 0 and 1"),
        ("columns", "left", "--columns"),
        ("encoding", "klingon", "no such text encoding"),
        ("device", "cuda", "no CUDA device"),
        ("device", "mps", "no Apple GPU"),
        ("cache", TINY / "cache", "cannot write"),
        ("out", TINY / "out", "cannot write"),
    ],
)
def test_a_mistake_stops_the_run_before_it_changes_anything(
    qqp, rerun, tmp_path, monkeypatch, option, value, message
):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    before = contents(rerun)
    value = write_csv(tmp_path / "given.csv", value) if isinstance(value, list) else value
    result = qqp(*run_options(rerun, seed=5, **{option: value}), status=2)
    assert message in result.err.splitlines()[-1]
    assert contents(rerun) == before


def test_only_a_preset_goes_on_without_the_transformer(qqp, rerun):
    assert (
        "Going on without transformer"
        in qqp(*run_options(rerun, config=config_with(rerun, "transformer_min_rows = 0"))).err
    )
    assert list(metrics_of(rerun)["models"]) == MODELS
    assert "cannot be loaded" in qqp(*run_options(rerun, models="transformer"), status=2).err


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_train_both_networks_and_shrink_for_small_sets(preset):
    large, small = (sized_settings(preset, rows) for rows in (400_000, 4000))
    assert {"gru", "attention", "ngram"} <= set(build_settings(PRESETS[preset]).models)
    assert small.text_stack.lightgbm.leaves < large.text_stack.lightgbm.leaves


def test_defaults_follow_the_rows_without_a_cliff():
    sizes = np.geomspace(100, 400_000, 150).astype(int).tolist()
    table = pd.DataFrame([flattened(sized_settings("cpu", n).model_dump()) for n in sizes])
    numbers = table.select_dtypes("number")
    preset = flattened(build_settings(PRESETS["cpu"]).model_dump())
    assert numbers.iloc[-1].to_dict().items() <= preset.items()
    steps = numbers.diff().abs().max() / numbers.max()
    assert steps.max() < 0.35
    assert numbers["gru.units"].nunique() > 20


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
    assert re.findall(r"Starting stage \d+: (.*)", said) == list(metrics_of(rerun)["stages"])
    assert "attention, fold 3: held-out log loss" in said
    mistyped = config_with(rerun, 'drop = ["fuzy"]')
    assert "Did you mean fuzzy" in qqp(*run_options(rerun, config=mistyped), status=2).err

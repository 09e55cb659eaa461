"""Every run can be ranked, inspected, blended and made again."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from competition import InputError, Model, blend, compare, run, runs
from competition.cli import main
from competition.experiments.tuning.verdict import judge_study
from competition.models.base import ngram
from tests.support import ROOT, SAMPLE, TINY, run_options

pytestmark = pytest.mark.slow

PAIR = ["Why is the sky blue?", "What makes the sky blue?"]


@pytest.fixture(scope="module")
def history(finished, tmp_path_factory):
    """An `out` with an unnamed run, and then those named `lean` and `leaky`."""
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("history") / "runs")
    train, test = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
    noise = np.random.default_rng(0).random(len(train)) / 10
    train[["id"]].assign(mine=train["is_duplicate"] * 0.9 + noise).to_csv(folder / "a.csv")
    test[["test_id"]].assign(mine=0.5).to_csv(folder / "b.csv")
    leaky = [*run_options(folder, name="leaky"), "--extra", f"{folder}/a.csv", f"{folder}/b.csv"]
    for options in (run_options(folder, name="lean", models="ngram", seed=3), leaky):
        with pytest.raises(SystemExit, match="0"):
            main(options)
    return folder / "out"


def test_the_leaderboard_ranks_runs_and_never_puts_a_leak_first(qqp, history):
    table = runs(out=history).set_index("name")
    assert table["log_loss"].idxmin() == table.index[-1] == "leaky"
    assert table["rank"].fillna(0).tolist() == [1, 2, 0]
    assert table["log_loss"][:2].is_monotonic_increasing
    second = compare(*table.index[:2], out=history).loc["final_stack", ["change", "error"]]
    assert table.iloc[1][["difference", "error"]].tolist() == pytest.approx(second.tolist())
    assert {"models=['ngram']", "seed=3"} <= set(table.loc["lean", "changed"].split("; "))
    assert "Likely leak in mine" in qqp("runs", "--out", history).out


def test_runs_on_other_rows_are_ranked_apart(qqp, rerun):
    qqp(*run_options(rerun, rows=100, models="ngram", name="few"))
    assert runs(out=rerun / "out")[["group", "rank", "pairs"]].to_numpy().tolist() == [
        [1, 1, 100],
        [2, 1, 212],
    ]


def test_the_kept_command_makes_the_same_run_from_anywhere(qqp, history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = shlex.split((history / "history" / "lean" / "command.txt").read_text())
    said = qqp(*words[1:], "--out", "again", "--cache", "cache").err
    kept = history / "history" / "lean" / "submission.csv"
    assert (tmp_path / "again" / "submission.csv").read_bytes() == kept.read_bytes()
    assert "from the cache" not in said
    said = qqp(*words[1:], "--out", "again", "--cache", "cache").err
    assert re.search(r"word models: .*GiB, from the cache", said)


def test_verbs_take_a_runs_name_or_folder(qqp, history, tmp_path):
    folder = history / "history" / "lean"
    expected = f"{Model.load(folder / 'model').predict([PAIR])[0]:.6f}\n"
    for model in (["lean", "--out", history], [folder]):
        assert qqp("predict", "--pair", *PAIR, "--model", *model).out == expected
        assert "gru" not in qqp("importance", *model).out
    assert qqp("predict", "--pair", *PAIR, "--model", history).out != expected
    unnamed = min(runs(out=history)["name"])
    out = shutil.copytree(history, tmp_path / "out")
    shutil.rmtree(out / "model")
    shutil.copytree(folder / "model", out / "model")  # the latest model is now another run's
    refused = qqp("predict", "--pair", *PAIR, "--model", unnamed, "--out", out, status=2)
    assert "only a named run keeps one" in refused.err


def test_an_older_run_lists_and_compares_and_says_what_it_lacks(qqp, history, tmp_path):
    out = shutil.copytree(history, tmp_path / "out")
    folder = out / "history" / "lean"
    shutil.rmtree(folder / "model")
    for name in ("report.html", "importance.csv", "config.toml", "command.txt"):
        (folder / name).unlink()
    metrics = json.loads((folder / "metrics.json").read_bytes())
    for key in ("facts", "rules", "changed_settings", "parted_copies"):
        del metrics[key]
    (folder / "metrics.json").write_text(json.dumps(metrics))
    assert "No report, importances, config, model kept for: lean" in qqp("runs", "--out", out).out
    assert "kept no importances" in qqp("importance", "lean", "--out", out).out
    assert compare("lean", "leaky", out=out).loc["final_stack", "verdict"] == "better"


def test_your_own_model_joins_a_blend(qqp, history, tmp_path):
    rows = pd.read_parquet(history / "history" / "lean" / "oof.parquet")
    tested = pd.read_parquet(history / "history" / "lean" / "test_predictions.parquet")
    mine = rows[["id", "fold", "is_duplicate"]].assign(p=0.2 + 0.6 * rows["is_duplicate"])[::-1]
    mine.to_csv(tmp_path / "mine.csv", index=False)
    tested[["test_id"]].assign(is_duplicate=0.3).to_csv(tmp_path / "test.csv", index=False)
    extra = "--extra", tmp_path / "mine.csv", tmp_path / "test.csv"
    said = qqp("blend", "lean", *extra, "--out", history, "--output", tmp_path / "blend.csv").out
    assert "Likely leak in mine.csv" in said

    table = blend(["lean"], extra=extra[1:], out=history)
    assert table.loc["mine.csv", "log_loss"] == pytest.approx(
        log_loss(mine["is_duplicate"], mine["p"])
    )
    odds = (tested["final_stack"] / (1 - tested["final_stack"])) ** table.loc["lean", "weight"]
    odds *= (0.3 / 0.7) ** table.loc["mine.csv", "weight"]
    written = pd.read_csv(tmp_path / "blend.csv")["is_duplicate"]
    assert written.to_numpy() == pytest.approx((odds / (1 + odds)).to_numpy(), abs=1e-5)

    backwards = mine.assign(p=1 - mine["p"]), tested[["test_id", "ngram"]]
    assert (
        "lean takes all the weight"
        in blend(["lean"], extra=backwards, out=history).attrs["verdict"]
    )
    with pytest.raises(InputError, match="must be a probability"):
        blend(["lean"], extra=(mine.assign(p=2.5), backwards[1]), out=history)


@pytest.mark.parametrize(("trials", "is_clear"), [(1, True), (40, False)])
def test_a_gain_must_be_larger_to_count_among_many_trials(tmp_path, trials, is_clear):
    """The best trial gains 2.5 standard errors."""
    noise = np.resize([1, -1], 400) * 0.2
    losses = {1.0: np.full(400, 0.5), 2.0: 0.475 + noise}
    study, space = (
        optuna.create_study(),
        {"inverse_l2": optuna.distributions.FloatDistribution(0, 9)},
    )
    for value, loss in [(1.0, 0.5), (2.0, 0.475), *[(3.0, 0.6)] * (trials - 1)]:
        chosen = {"params": {"inverse_l2": value}, "user_attrs": {"preset": value == 1}}
        study.add_trial(optuna.create_trial(value=loss, distributions=space, **chosen))
    target = SimpleNamespace(
        settings=ngram.Settings(), fold_losses=lambda one: [losses[one.inverse_l2]]
    )
    found = judge_study(study, target, tmp_path / "best.toml", is_sampled=False)
    assert (found["gain"], found["error"]) == pytest.approx((0.025, 0.01), abs=1e-4)
    assert found["is_clear"] == ("--config" in found["verdict"]) == is_clear


def test_a_result_displays_its_scores():
    result = run(
        SAMPLE / "train.csv", config=TINY, vectors="train", preset="quick", models=["ngram"]
    )
    for shown in (repr(result), result._repr_html_()):
        assert f"{result.scores['text_stack']['log_loss']:.4f}" in shown


@pytest.mark.parametrize("verb", ["runs", "importance", "compare"])
def test_looking_loads_no_heavy_library(history, verb):
    command = [sys.executable, "-X", "importtime", ROOT / "run_all.py", verb, "--out", history]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(torch|numba|lightgbm|sklearn|scipy\.stats)$", imports, re.MULTILINE)


def loop_in_the_docs(language):
    manual = (ROOT / "docs" / "tuning.md").read_text("utf-8")
    return re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]


def test_the_loop_in_the_docs_runs_from_the_shell(qqp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"^\$ (.*)", loop_in_the_docs("console"), re.MULTILINE):
        program, *words = shlex.split(line)
        if program == "echo":
            (tmp_path / words[-1]).write_text(words[0])
        elif program == "head":
            assert "reason" in pd.read_csv(words[0])
        elif program == "sh":
            qqp(*shlex.split((tmp_path / words[0]).read_text())[1:])
            kept = (tmp_path / words[0]).with_name("submission.csv")
        else:
            qqp(*words)
    assert (tmp_path / "submissions" / "submission.csv").read_bytes() == kept.read_bytes()


def test_the_loop_in_the_docs_runs_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "data")
    monkeypatch.setattr("competition.inputs.find_vectors", lambda *_: None)  # no download
    names = {}
    exec(loop_in_the_docs("python"), names)
    loss = names["again"].scores["final_stack"]["log_loss"]
    assert loss == names["board"]["log_loss"].min()
    assert names["model"].scores["text_stack"] == names["again"].scores["text_stack"]
    assert len(names["trials"]) == 8

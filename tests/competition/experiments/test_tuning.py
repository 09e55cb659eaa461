import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest

from competition import api
from competition.experiments.tuning import targets
from competition.experiments.tuning.outputs import write_best, write_history
from competition.experiments.tuning.study import Pruner, open_study, searched_values
from competition.experiments.tuning.targets import Target
from competition.experiments.tuning.verdict import judge_study
from competition.models.base import gru, ngram
from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import BOOSTERS
from competition.outputs.report.studies import read_histories
from competition.runtime.digests import digest
from competition.settings import PRESETS
from tests.support import (
    ROOT,
    SAMPLE,
    TINY,
    config_with,
    contents,
    run_options,
    sized_settings,
    start,
    wait_until,
)

PASSWORD = "hunter2-s3cret"


def studies(storage):
    url = storage if isinstance(storage, str) else f"sqlite:///{storage / 'out' / 'study.db'}"
    return [
        optuna.load_study(study_name=name, storage=url) for name in optuna.get_all_study_names(url)
    ]


def states(study):
    return [trial.state.name for trial in study.trials]


def tune(folder, model, trials, **options):
    return ["tune", "--model", model, "--trials", trials, *run_options(folder, **options)]


@pytest.mark.charts
@pytest.mark.slow
def test_tune_continue_and_run_again(qqp, rerun, finished):
    def fold_mean(folder):
        return np.mean(
            json.loads((folder / "out/metrics.json").read_bytes())["models"]["ngram"][
                "fold_log_losses"
            ]
        )

    best = rerun / "out" / "best.toml"
    qqp(*tune(rerun, "ngram", 2))
    assert "over the preset's" in qqp(*tune(rerun, "ngram", 6, config=best)).out
    (study,) = studies(rerun)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 8
    assert study.trials[0].value == pytest.approx(fold_mean(finished))

    qqp(*tune(rerun, "xgboost", 2), "--stack", "text")
    tuned = tomllib.loads(best.read_text())
    assert sized_settings("cpu", 212, tuned).ngram.model_dump() == study.best_params
    booster = sized_settings("cpu", 212, tuned).text_stack.xgboost
    assert studies(rerun)[1].best_params.items() <= booster.model_dump().items()
    qqp(*run_options(rerun, config=best))
    assert fold_mean(rerun) == pytest.approx(study.best_value)
    assert "Trials of ngram" in (rerun / "out" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_boosters_trial_costs_only_its_boosting_and_poor_ones_are_pruned(qqp, rerun, finished):
    qqp(*tune(rerun, "lightgbm", 10, config=config_with(rerun, "tune_seconds = 0.05")))
    new = set(contents(rerun / "cache")) - set(contents(finished / "cache"))
    assert {path.name.split("-")[0] for path in new} == {"lightgbm"}
    assert "PRUNED" in states(studies(rerun)[0])


@pytest.mark.slow
def test_other_rows_or_folds_make_another_study(qqp, rerun):
    qqp(*tune(rerun, "ngram", 1))
    for line in ("tune_share = 0.5", 'fold_grouping = "questions"'):
        qqp(*tune(rerun, "ngram", 1, config=config_with(rerun, line)))
    assert len({study.best_value for study in studies(rerun)}) == 3
    assert len(read_histories(rerun / "out")) == 3


def test_a_study_of_version_0_1_continues_with_its_trials(qqp, tmp_path):
    """Never rebuild these files: they stand for what users have stored."""
    stored = shutil.copytree(ROOT / "tests" / "stored" / "run-1", tmp_path / "out")
    # A study's name digests the words' IDF, and some processors round logarithms differently.
    if digest(np.log(400 / np.arange(1, 400))) != (stored / "logarithms.txt").read_text().strip():
        pytest.skip("this processor would have named the study differently")
    (before,) = [[trial.params for trial in study.trials] for study in studies(tmp_path)]
    log = (stored / "runs.csv").read_bytes()
    options = {"vectors": stored / "vectors.txt", "models": "ngram"}
    qqp(*tune(tmp_path, "ngram", 1, **options))
    (study,) = studies(tmp_path)
    assert [trial.params for trial in study.trials[:-1]] == before
    qqp(*run_options(tmp_path, config=stored / "best.toml", **options))
    header, line, _ = (stored / "runs.csv").read_bytes().splitlines()
    assert header.startswith(log.splitlines()[0])
    assert line == log.splitlines()[1]


def test_other_weights_under_one_backbone_name_make_another_study(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'study.db'}")
    model = BASE_MODELS["transformer"].module

    def name(backbone):
        target = Target("transformer", model.Settings(), model.search_space, None, 5, "", backbone)
        return open_study(storage, target, 0, shared=False).study_name

    assert name("weights") != name("others") != name("weights")
    assert len(optuna.get_all_study_names(storage)) == 2


def test_a_stored_transformer_study_keeps_its_name_unless_a_newer_setting_is_used(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'study.db'}")
    model = BASE_MODELS["transformer"].module

    def name(**chosen):
        target = Target("transformer", model.Settings(**chosen), model.search_space, None, 5, "")
        return open_study(storage, target, 0, shared=False).study_name

    assert name() == "transformer-8f094fca6ba4"  # as version 0.3.0 names it
    assert name(frozen_share=0.5) != name()


def test_an_easy_first_fold_does_not_save_a_trial():
    study = optuna.create_study(pruner=Pruner())
    for means in ([0.3, 0.5], [0.3, 0.5], [0.2, 0.6]):
        trial, pruned = study.ask(), []
        for step, mean in enumerate(means):
            trial.report(mean, step)
            pruned.append(trial.should_prune())
        study.tell(trial, means[-1])
    assert pruned == [False, True]


def test_a_study_under_an_older_name_keeps_its_trials_and_stays_in_the_report(qqp, rerun):
    url = f"sqlite:///{rerun / 'out' / 'study.db'}"
    stored = optuna.create_study(storage=url, study_name="text_stack.lightgbm-0123456789ab")
    stored.optimize(lambda trial: trial.suggest_float("l2", 3, 3), n_trials=2)
    write_history(rerun / "out", stored.study_name, [(0, "complete", 3), (1, "complete", 3)])
    qqp(*tune(rerun, "lightgbm", 1), "--stack", "text")
    assert [len(study.trials) for study in studies(rerun)] == [2, 1]
    qqp(*run_options(rerun))
    assert stored.study_name in (rerun / "out" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_rounds_are_searched_as_far_as_the_time_allows(qqp, rerun):
    qqp(*tune(rerun, "xgboost", 3, config=config_with(rerun, "tune_seconds = 1e-6")))
    qqp(*tune(rerun, "xgboost", 1))
    rounds = [trial.params["rounds"] for trial in studies(rerun)[0].trials]
    assert rounds[0] == max(rounds[:3]) == 20 < rounds[3]


@pytest.mark.slow
def test_a_poor_network_is_dropped_on_a_part_of_the_rows(qqp, rerun, monkeypatch):
    monkeypatch.setattr(targets, "ROWS_WORTH_EARLY_TRIES", 1)
    qqp(*tune(rerun, "attention", 4))
    preset, *others = studies(rerun)[0].trials
    assert list(preset.intermediate_values) == [100, 300, 900, 901, 902]
    dropped = [one for one in others if one.last_step == 100]
    best = min(one.intermediate_values[100] for one in [preset, *others])
    assert dropped
    assert all(one.intermediate_values[100] > best for one in dropped)


def test_a_timeout_bounds_the_search(qqp, rerun):
    said = qqp(*tune(rerun, "ngram", 1000, seed=1), "--timeout", 0.001)
    (trial,) = studies(rerun)[0].trials
    assert (trial.state.name, list(trial.intermediate_values)) == ("PRUNED", [0])
    assert "out of time after 1 fold" in said.err


@pytest.mark.slow
def test_a_diverging_trial_fails_alone(qqp, rerun, monkeypatch):
    loss = gru.SiameseGRU.loss

    def unstable(self, logits, labels):
        return loss(self, logits, labels) * (np.nan if self.settings.units == 8 else 1)

    monkeypatch.setattr(gru.SiameseGRU, "loss", unstable)
    assert "diverged" in qqp(*tune(rerun, "gru", 2, seed=1)).err
    assert states(studies(rerun)[0]) == ["FAIL", "COMPLETE"]


@pytest.mark.slow
def test_a_kill_loses_only_the_trial_in_flight(qqp, rerun):
    process = start(*tune(rerun, "attention", 1000, threads=1))
    wait_until((rerun / "out" / "best.toml").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    before = states(studies(rerun)[0])
    qqp(*tune(rerun, "attention", 1))
    after = states(studies(rerun)[0])
    assert after[0] == "COMPLETE"
    assert after[:-1] == [state.replace("RUNNING", "FAIL") for state in before]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_search_space_names_real_settings(preset):
    settings = sized_settings(preset, 400_000)
    sections = [(getattr(settings, name), one.module) for name, one in BASE_MODELS.items()]
    sections += [(getattr(settings.final_stack, name), one) for name, one in BOOSTERS.items()]
    for section, model in sections:
        first = searched_values(Target("", section, model.search_space, None, 5, ""))
        assert first
        assert first.items() <= section.model_dump().items()
        trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
        model.search_space(trial)
        assert model.Settings(**trial.params) != section


@pytest.fixture
def postgres():
    """The URL of a server on loopback that lasts for one test."""
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if initdb is None:
        pytest.skip("PostgreSQL's server is not installed (Debian: apt install postgresql)")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call(
            "initdb",
            "-U",
            "tuner",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--pwfile",
            "password",
            "-N",
        )
        call("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            yield f"postgresql://tuner:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.slow
def test_two_workers_share_a_study_and_keep_the_password_secret(qqp, rerun, postgres):
    workers = [start(*tune(rerun, "ngram", 3, storage=postgres, threads=1)) for _ in range(2)]
    for worker in workers:
        said = worker.communicate(timeout=300)[0]
        assert worker.returncode == 0, said
        assert PASSWORD not in said
    (study,) = studies(postgres.replace("postgresql", "postgresql+psycopg"))
    assert len(study.trials) == 6
    assert len({trial.user_attrs["process"] for trial in study.trials}) == 2
    assert not any(PASSWORD.encode() in content for content in contents(rerun).values())

    for wrong in (
        postgres.replace("tuner:", "tuner:x"),
        postgres + "-missing",
        f"tuner:{PASSWORD}",
    ):
        result = qqp(*tune(rerun, "ngram", 1, storage=wrong), status=2)
        assert "--storage" in result.err
        assert PASSWORD not in result.err + result.out


@pytest.mark.slow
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


def test_best_toml_keeps_earlier_winners_but_no_earlier_config(tmp_path):
    earlier = {"drop": ["fuzzy"], "folds": 3, "gru": {"units": 8}}
    write_best(tmp_path, earlier, "gru", {"dropout": 0.3, "l2": 0.1})
    write_best(tmp_path, {"gru": {"l2": 0.0}}, "ngram", {"inverse_l2": 2.0})
    expected = {"gru": {"dropout": 0.3, "l2": 0.0}, "ngram": {"inverse_l2": 2.0}}
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == expected
    assert not list(tmp_path.glob("*edited*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "section", "name", "value"),
    [
        ("lightgbm", "text_stack.lightgbm", "l2", 0.0),
        ("xgboost", "text_stack.xgboost", "min_leaf_weight", 0.0),
        ("gru", "gru", "l2", 3e-5),  # between two of the choices
    ],
)
def test_any_valid_setting_is_a_valid_start(tmp_path, model, section, name, value):
    config = {f"{section}.{name}": value, "folds": 2, "gru.units": 8, "tune_seconds": 0.01}
    options = {"preset": "quick", "vectors": "train", "models": ["ngram"], "config": config}
    trials = api.tune(SAMPLE / "train.csv", model=model, trials=2, out=tmp_path, **options)
    trials = trials.set_index("trial")
    assert trials.loc[0, ["state", name]].tolist() == ["complete", value]
    assert trials.loc[1, name] != value
    plain = api.run(
        SAMPLE / "train.csv", **options | {"models": ["gru" if model == "gru" else "ngram"]}
    )
    stack = plain._outcome.text.stack
    loss = plain.scores["gru"]["log_loss"] if model == "gru" else stack.booster_losses[model]
    assert trials.loc[0, "log_loss"] == pytest.approx(loss, abs=1e-3)


def test_tune_never_refits_and_keeps_that_out_of_best_toml(tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setattr("competition.training.cross_encoders._refitted", None)
    section = {"backbone": tiny_encoder, "refit": True, "folds": 2, "epochs": 1}
    config = {"transformer": section, "cross_encoders": {"mine": section}, "tune_seconds": 0.01}
    options = {"preset": "quick", "vectors": "train", "models": ["transformer"], "config": config}
    api.tune(SAMPLE / "train.csv", model="lightgbm", trials=1, out=tmp_path, **options)
    assert tomllib.loads((tmp_path / "best.toml").read_text())["transformer"]["refit"]

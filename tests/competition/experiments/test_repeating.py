import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from competition import run
from competition.experiments.repeating import recorded_options
from competition.outputs.history import all_runs
from competition.settings import PRESETS, build_settings, chosen_settings
from tests.support import SAMPLE, TINY, contents

pytestmark = pytest.mark.slow


@pytest.fixture
def project(qqp, tmp_path, monkeypatch):
    """A project's folder, with its data and a run named `base`."""
    folder = tmp_path / "my project"
    shutil.copytree(SAMPLE, folder / "data")
    (folder / "data/glove.txt").write_text("the 1 2\nhow 3 4\n")
    monkeypatch.chdir(folder)
    options = "--preset quick --models ngram --seed 3 --test-prior 0.2 --name base".split()
    qqp("--config", TINY, *options)
    monkeypatch.chdir(tmp_path)
    return folder


def submissions(folder, name):
    paths = folder / "submissions" / "submission.csv", folder / "submissions/history" / name
    return paths[0].read_bytes(), (paths[1] / "submission.csv").read_bytes()


def test_a_copied_and_renamed_run_repeats_where_it_lives(qqp, project, tmp_path):
    before = contents(project)
    copy = shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns(".cache"))
    renamed = (copy / "submissions/history/base").rename(copy / "submissions/history/first")
    (copy / "submissions/submission.csv").unlink()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", renamed / "command.txt"], check=True, env=os.environ | {"PATH": path})
    again, kept = submissions(copy, "first")
    assert again == kept
    assert contents(project) == before


@pytest.mark.parametrize("is_old", [False, True])
def test_a_moved_run_repeats_from_its_cache(qqp, project, tmp_path, is_old):
    if is_old:  # version 0.5 had these in command.txt alone
        folder = project / "submissions/history/base"
        metrics = json.loads((folder / "metrics.json").read_bytes())
        for key in ("out", "test_prior", "device", "threads", "trust_extra", "train_only"):
            del metrics["data_options"][key]
        metrics["settings"]["always_encode"] = False
        metrics["settings"]["transformer_folds"] = metrics["settings"]["transformer"].pop("folds")
        (folder / "metrics.json").write_text(json.dumps(metrics))
        (folder / "command.txt").write_text(
            f"qqp run --test-prior 0.2 --out '{project}/submissions'"
        )
    moved = project.rename(tmp_path / "moved")
    out = ["--out", moved / "submissions"]
    assert "from the cache" in qqp("repeat", "base", "--name", "again", *out).err
    assert submissions(moved, "again") == submissions(moved, "base")
    qqp("features", "--from-run", "base", "--output", "matrix", *out)
    assert not project.exists()


def test_a_changed_input_stops_a_repeat(qqp, project):
    def refusal():
        return qqp("repeat", project / "submissions/history/base", status=2).err

    (project / "data/glove.txt").write_text("the 1 2\nhow 3 5\n")
    assert "run's word vectors changed" in refusal()
    for name in ("test", "train"):
        table = pd.read_csv(project / f"data/{name}.csv")
        table.assign(question1=table["question1"] + "!").to_csv(project / f"data/{name}.csv")
    assert "training file and test file" in refusal()


def test_a_temporary_cache_is_not_recorded(qqp, tmp_path):
    options = {"config": TINY, "vectors": "train", "preset": "quick", "models": ["ngram"]}
    run(SAMPLE / "train.csv", out=tmp_path, name="base", **options)
    assert json.loads((tmp_path / "metrics.json").read_bytes())["data_options"]["cache"] is None
    qqp("repeat", "base", "--out", tmp_path)
    assert list((tmp_path / ".cache").glob("ngram-*"))


def test_no_run_may_be_taken_for_the_starter(qqp, project, monkeypatch):
    monkeypatch.chdir(project)
    assert "starter model's name" in qqp("repeat", "base", "--name", "starter", status=2).err
    Path("submissions/history/base").rename("submissions/history/starter")
    assert (
        "could also mean" in qqp("predict", "--pair", "a", "b", "--model", "starter", status=2).err
    )


def test_a_run_from_before_the_refit_is_repeated_without_it(finished):
    run = all_runs(finished / "out")[0]
    del run.metrics["settings"]["transformer"]["refit"]
    run.metrics["preset"] = "gpu"
    options = recorded_options(run)
    assert build_settings(PRESETS["gpu"]).transformer.refit
    assert not build_settings(
        PRESETS["gpu"], chosen_settings(options.config, None)
    ).transformer.refit
    further = build_settings(PRESETS["gpu"], {"cross_encoders": {"mine": {}}}).cross_encoders
    assert not further["mine"].refit

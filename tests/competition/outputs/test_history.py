import json
import shutil

import pytest

from competition import Model, compare, runs

PAIR = ["Why is the sky blue?", "What makes the sky blue?"]


@pytest.mark.slow
def test_commands_take_a_runs_name_or_folder(qqp, history, tmp_path):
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


@pytest.mark.slow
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
    assert compare("lean", "leaky", out=out).loc["final_stack", "change"] < 0

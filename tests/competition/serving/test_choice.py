import json
import shutil

import numpy as np
import pytest

from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.serving import origin
from competition.serving.choice import choose_model, stored_origin
from tests.support import ROOT, SAMPLE, run_options

SUBJECTS = ["Why do cats purr?", "Why do cats purr so?", "Where is the moon?", "Who made cheese?"]


@pytest.mark.slow
def test_dedupe_and_index_skip_a_model_of_quoras_pairs(qqp, tiny_starter, tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "sketch", lambda hashes: set(map(str, hashes.tolist())))
    monkeypatch.setattr(origin, "QUORA_SKETCH", tmp_path / "sketch.txt")
    hashes = origin.seen_hashes(read_pairs(InputFile(SAMPLE / "train.csv"), Reading()))
    shutil.copy(SAMPLE / "train.csv", "train.csv")
    (tmp_path / "q.txt").write_text("\n".join(SUBJECTS))
    options = run_options(tmp_path, data=None, train="train.csv", out="submissions", models="")
    for is_quoras in (True, False):
        origin.QUORA_SKETCH.write_text(" ".join(origin.sketch(hashes + np.uint64(not is_quoras))))
        shutil.rmtree("submissions", ignore_errors=True)
        qqp(*options)
        # By its run's figures, so small a model loses to the starter, which is another rule.
        (tmp_path / "submissions/metrics.json").unlink()
        for command in (["dedupe", "q.txt"], ["index", "q.txt", "--output", "index"]):
            assert ("Using the starter" in qqp(*command).err) == is_quoras
        assert "Using the model in" in qqp("predict", "--pair", "a", "b").err


def test_a_stored_model_of_quoras_pairs_is_known_by_its_hashes(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "stored" / "index-3" / "model", tmp_path / "model")
    assert stored_origin(tmp_path)["data"] == "own"
    monkeypatch.setattr(origin, "sketch", lambda _: set(origin.QUORA_SKETCH.read_text().split()))
    assert stored_origin(tmp_path)["data"] == "quora"


def test_a_model_that_lost_to_the_starter_is_not_the_default(tiny_starter, rerun):
    out = (rerun / "out").rename("submissions")
    metrics = json.loads((out / "metrics.json").read_bytes())
    origin = out / "model" / "model.json"
    for baseline, expected in ((9.0, "own"), (0.0, "starter")):
        metrics["baselines"] = {"starter": {"log_loss": baseline}}
        (out / "metrics.json").write_text(json.dumps(metrics))
        model = choose_model(out / "model")
        model.parts = model.parts._replace(origin=model.origin._replace(data="own"))
        model.save(origin.parent)
        assert choose_model(None).origin.data == expected

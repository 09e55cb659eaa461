import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from competition import InputError, Model, train
from competition.models.pretrained.encoder import Encoder
from competition.serving import encoders
from competition.training import rules
from tests.support import (
    SAMPLE,
    TINY,
    config_with,
    run_options,
)


@pytest.fixture(scope="module")
def settings(tiny_encoder):
    chosen = {
        "encoder": tiny_encoder,
        "retriever": {"backbone": tiny_encoder, "learning_rate": 0.01},
    }
    return tomllib.loads(TINY.read_text()) | chosen | {"models": ["ngram"], "search_queries": 40}


@pytest.mark.slow
def test_a_run_with_an_encoder_saves_it_and_caches_its_columns(
    qqp, rerun, tiny_encoder, monkeypatch
):
    options = run_options(rerun, config=config_with(rerun, f"encoder = '{tiny_encoder}'"))
    qqp(*options)
    found = json.loads((rerun / "out" / "metrics.json").read_bytes())
    assert set(found["stacks"]["text_stack"]["weights"]) == {"lightgbm", "xgboost", "linear"}
    assert "encoder" in [one["family"] for one in found["stacks"]["final_stack"]["families"]]
    in_run = pd.read_parquet(rerun / "out" / "test_predictions.parquet")["text_stack"]
    with monkeypatch.context() as patched:
        patched.setattr(Encoder, "similarities", None)
        qqp(*options)
    monkeypatch.setattr("competition.models.pretrained.backbone.read_backbone", None)
    model, pairs = Model.load(rerun / "out" / "model"), pd.read_csv(SAMPLE / "test.csv")
    assert model.predict(pairs) == pytest.approx(in_run, abs=1e-4)
    explained = model.explain(*pairs.iloc[0, 1:])
    total = explained.base_logit + sum(one.push for one in explained.contributions)
    assert 1 / (1 + np.exp(-total)) == pytest.approx(in_run[0], abs=1e-4)


@pytest.mark.slow
def test_the_default_encoder_is_on_where_affordable_and_missed_aloud(
    settings, tiny_encoder, monkeypatch, caplog
):
    def inputs(**chosen):
        config = settings | {"encoder": "auto", "retriever": {"backbone": "none"}} | chosen
        model = train(SAMPLE / "train.csv", config=config, vectors="train")
        return [one.feature for one in model.explain("a", "b").contributions]

    assert "encoder_cosine" not in inputs()
    assert "Going on without the encoder" in caplog.text
    with pytest.raises(InputError, match="cannot be loaded"):
        inputs(encoder="nobody/nothing")
    monkeypatch.setitem(encoders.ENGLISH, "encoder", tiny_encoder)
    assert "encoder_cosine" in inputs()
    monkeypatch.setattr(rules, "FEW_QUESTIONS", 100)
    assert "encoder_cosine" not in inputs()
    assert "encoder_cosine" in inputs(encoder_features=True)


def test_an_encoder_that_has_seen_quora_is_warned_of(settings, tiny_encoder, tmp_path, caplog):
    (tmp_path / "all-MiniLM-L6-v2").symlink_to(tiny_encoder)
    config = settings | {"encoder": str(tmp_path / "all-MiniLM-L6-v2")}
    train(SAMPLE / "train.csv", config=config, vectors="train")
    assert "has seen Quora's labels" in caplog.text

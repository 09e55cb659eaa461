"""A model is a list of sources, which takes a new one, and holds each network once."""

import json
import re
import tomllib

import pandas as pd
import pytest

from competition import Index, InputError, Model, run, train
from competition.columns import catalogue, source
from competition.models.pretrained import backbone
from competition.training import recipe
from tests.support import ROOT, SAMPLE, TINY

CONFIG = tomllib.loads(TINY.read_text()) | {"models": ["ngram"]}
TEST = pd.read_csv(SAMPLE / "test.csv")


def saved_and_in_run(config, out):
    run(SAMPLE / "train.csv", TEST, config=config, vectors="train", out=out)
    model, in_run = Model.load(out / "model"), pd.read_parquet(out / "test_predictions.parquet")
    assert model.predict(TEST) == pytest.approx(in_run["text_stack"].to_numpy(), abs=1e-4)
    return model, in_run


def test_the_docs_new_source_takes_one_module_and_two_lines(tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "development.md").read_text("utf-8")
    blocks, module = re.findall(r"```python\n(.*?)```", manual, re.S), {"__name__": source.__name__}
    exec(next(block for block in blocks if "(ColumnSource)" in block), module)
    monkeypatch.setitem(catalogue.SOURCES, "commas", module["Commas"])
    usual = recipe.list_sources
    monkeypatch.setattr(recipe, "list_sources", lambda *given: [*usual(*given), module["Commas"]()])

    model, _ = saved_and_in_run(CONFIG, tmp_path)
    values = {one.feature: one.value for one in model.explain("a, b, c", "d").contributions}
    assert values["comma_gap"] == 2
    monkeypatch.undo()
    with pytest.raises(InputError, match="uses commas, which this version lacks"):
        Model.load(tmp_path / "model")


@pytest.mark.slow
def test_a_second_cross_encoder_is_a_section_of_the_config(tmp_path, tiny_encoder, tiny_entailment):
    config = CONFIG | {
        "models": ["ngram", "transformer"],
        "transformer": {"backbone": tiny_encoder, "epochs": 1, "average": False},
        "cross_encoders": {
            "second": {"backbone": tiny_entailment, "folds": 3, "average": False, "most_pairs": 30}
        },
    }
    model, in_run = saved_and_in_run(config, tmp_path)
    assert not in_run["second"].equals(in_run["transformer"])
    first, second = json.loads((tmp_path / "model/model.json").read_bytes())["sources"][-2:]
    assert (len(first["fits"]), len(second["fits"])) == (2, 3)
    assert (second["settings"]["most_pairs"], second["settings"]["epochs"]) == (30, 1)
    assert "second" in model.scores
    with pytest.raises(InputError, match="choose another name"):
        train(SAMPLE / "train.csv", config={"cross_encoders": {"gru": {"epochs": 1}}})


def test_a_network_with_two_roles_is_held_and_stored_once(tiny_starter, tmp_path, monkeypatch):
    Index.build(["Why sleep?"], output="index")
    built, build = [], backbone.load_network
    monkeypatch.setattr(backbone, "load_network", lambda one: built.append(1) or build(one))
    Index.load("index").search(["Why rest?"])
    stored = {path.stem for path in tmp_path.glob("index/**/*.safetensors")}
    assert (len(built), stored - {"seen", "english-words"}) == (
        2,
        {"starter-encoder", "entailment"},
    )

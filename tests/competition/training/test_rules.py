"""A run's settings follow from its preset, the facts and the user's own choices."""

import json
import math

import pytest

from competition import InputError
from competition.nested_settings import flattened
from competition.reading.vector_download import DownloadError
from competition.serving.encoders import ENGLISH
from competition.settings import PRESETS, build_settings
from competition.training.sizes import WORK_SETTINGS
from tests.support import (
    config_with,
    recipe_for,
    run_options,
    sized_settings,
)


@pytest.fixture
def backbone(tiny_starter, tiny_entailment):
    return {"transformer": {"backbone": tiny_entailment}}


@pytest.mark.parametrize(
    ("preset", "uses_starter", "rows", "fine_tunes"),
    [
        ("cpu", True, 1999, False),
        ("cpu", True, 2000, True),
        ("cpu", False, 19_999, False),
        ("cpu", False, 20_000, True),
        ("overnight", True, 300, True),
    ],
)
def test_which_sets_of_pairs_fine_tune_a_transformer(
    backbone, preset, uses_starter, rows, fine_tunes
):
    settled = recipe_for(preset, backbone | {"starter": uses_starter}, training_pairs=rows)
    assert ("transformer" in settled.settings.models) == fine_tunes


def test_many_groups_spare_the_entailment_model_unless_the_user_says_otherwise(backbone):
    def settings(count, preset="cpu", **chosen):
        facts = {"has_groups": True, "questions": count, "training_pairs": 5 * count}
        return recipe_for(preset, backbone | chosen, **facts).settings

    few, many = settings(500), settings(5000)
    assert "transformer" not in few.models + many.models
    assert (few.gate.low, many.gate.low) == (0, 0.3)
    assert settings(5000, gate={"low": 0.1}).gate.low == 0.1
    assert not settings(500, graph=True).graph
    # A transformer shares the gate, so it keeps the preset's.
    for preset, chosen in (("overnight", {}), ("cpu", {"models": ["ngram", "transformer"]})):
        assert settings(5000, preset, **chosen).gate == settings(5000, preset, starter=False).gate


@pytest.mark.parametrize("has_card", [False, True])
def test_a_long_test_file_leaves_the_starter_out(tiny_starter, has_card, caplog):
    short, long = (recipe_for(test_pairs=rows, has_card=has_card) for rows in (20_000, 2_000_000))
    assert (bool(short.starter), bool(long.starter)) == (True, False)
    assert "starter = true" in caplog.text


def test_a_long_test_file_keeps_the_presets_pace_beside_the_starter(backbone):
    short, long = (
        recipe_for("cpu", backbone | {"starter": True}, training_pairs=3000, test_pairs=rows)
        for rows in (1000, 1_000_000)
    )
    assert (short.settings.chunk_rows, "transformer" in short.settings.models) == (250, True)
    assert (long.settings.chunk_rows, "transformer" in long.settings.models) == (25_000, False)


def test_quoras_pairs_get_the_starter_only_if_it_is_asked_for(tiny_starter, caplog):
    assert not recipe_for(is_quoras=True).starter
    assert not recipe_for(chosen={"starter": "auto"}, is_quoras=True).starter
    assert recipe_for(chosen={"starter": True}, is_quoras=True).starter
    assert "flatters" in caplog.text


def test_a_sample_gets_the_whole_files_models_and_gate(backbone):
    full, small = (
        recipe_for("cpu", backbone, training_pairs=rows, file_pairs=300_000, questions=500_000)
        for rows in (300_000, 3000)
    )
    assert [one.name for one in small.sources] == [one.name for one in full.sources]
    assert (small.settings.gate, small.settings.shortcut) == (full.settings.gate, 0.03)
    assert small.settings.gru.units < full.settings.gru.units


@pytest.mark.parametrize("preset", ["quick", "cpu"])
@pytest.mark.parametrize("pairs", [212, 1000, 6000])
def test_a_small_set_gets_enough_steps_and_no_larger_networks(preset, pairs):
    settings, full = sized_settings(preset, pairs), build_settings(PRESETS[preset])
    for name in ("gru", "attention"):
        network = getattr(settings, name)
        batches = math.ceil(pairs * (1 - 1 / settings.folds) / network.batch_size)
        assert 100 <= network.epochs * batches <= 250
        assert network.units <= getattr(full, name).units
    assert sized_settings(preset, pairs, {"gru": {"epochs": 1}}).gru.batch_size >= 64


def test_bfloat16_starts_just_above_64000_pairs():
    settings = [sized_settings("cpu", pairs).transformer for pairs in (64_000, 64_001)]
    assert [one.bfloat16_on_cpu for one in settings] == [False, True]


@pytest.mark.parametrize(
    ("preset", "chosen"),
    [("overnight", {}), ("gpu", {}), ("cpu", {"transformer": {"backbone": "someone/model"}})],
)
def test_a_transformer_that_was_asked_for_stops_the_run_offline(preset, chosen):
    with pytest.raises(InputError, match=r"pass --models gru,attention,ngram\.$"):
        recipe_for(preset, chosen | {"transformer_min_rows": 0})
    assert recipe_for(preset, chosen | {"models": ["gru", "attention", "ngram"]}).preset == preset


def test_a_run_ends_by_naming_what_it_could_not_download(qqp, tmp_path, monkeypatch):
    def offline(name):
        raise DownloadError("no network")

    monkeypatch.setattr("competition.reading.vector_sources.download", offline)
    config = config_with(tmp_path, "transformer_min_rows = 0")
    said = qqp(*run_options(tmp_path, vectors=None, config=config)).err.splitlines()
    assert "went without GloVe's word vectors and transformer," in "".join(said[-3:])
    assert "went without" not in qqp(*run_options(tmp_path, models="ngram")).err


@pytest.mark.parametrize(("preset", "has_card"), [("cpu", False), (None, False), (None, True)])
def test_cpu_and_a_preset_that_was_not_named_go_on_offline(preset, has_card, caplog):
    settled = recipe_for(preset, {"transformer_min_rows": 0}, has_card=has_card)
    assert settled.not_downloaded == ["the starter", "transformer", "the encoder", "the retriever"]
    assert [one.name for one in settled.sources] == ["features", "gru", "attention", "ngram"]
    assert "Going on without the encoder" in caplog.text


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("pairs", [200, 300_000])
def test_settled_settings_hold_no_auto_and_settle_to_themselves(
    backbone, tiny_encoder, monkeypatch, preset, pairs
):
    for role in ENGLISH:
        monkeypatch.setitem(ENGLISH, role, tiny_encoder)
    facts = {"training_pairs": pairs, "questions": 2 * pairs}
    settled = recipe_for(preset, backbone, **facts)
    values = settled.settings.model_dump()
    assert "auto" not in flattened(values).values()
    again = recipe_for("quick", values, has_card=True, **facts)
    assert again.settings == settled.settings
    assert [one.name for one in again.sources] == [one.name for one in settled.sources]


def test_a_run_records_each_rule_with_its_changes_and_reason(finished):
    metrics = json.loads((finished / "out" / "metrics.json").read_bytes())
    rules = {one["rule"]: one for one in metrics["rules"]}
    assert rules["fold_grouping"]["changes"] == {"fold_grouping": "rows"}
    assert "gru.units" not in rules["model_sizes"]["changes"]  # the user chose it
    assert "transformer_min_rows" in rules["transformer"]["reason"]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_rules_for_small_sets_never_raise_a_presets_sizes(preset):
    full = flattened(build_settings(PRESETS[preset]).model_dump())
    for rows in (4000, 30_000, 100_000):
        values = flattened(sized_settings(preset, rows).model_dump())
        assert all(values[name] <= full[name] for name in full if name.endswith(WORK_SETTINGS))

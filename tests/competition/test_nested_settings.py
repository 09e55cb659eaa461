import pytest

from competition.settings import PRESETS, build_settings, chosen_settings


@pytest.mark.parametrize(
    ("stored", "features"),
    [
        ({"always_encode": True}, True),
        ({"always_encode": False}, "auto"),
        ({"always_encode": True, "encoder_features": False}, False),
    ],
)
def test_stored_settings_open_under_their_former_names(stored, features):
    stored |= {"transformer_folds": 4, "average_transformers": False, "transformer": {"epochs": 3}}
    settings = build_settings(PRESETS["overnight"], chosen_settings(stored, None))
    section = settings.transformer
    assert (section.folds, section.average, section.epochs) == (4, False, 3)
    assert settings.encoder_features == features

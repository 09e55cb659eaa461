"""Every kind of source, and every input of a stack with its family and its meaning."""

import difflib
import re
from collections.abc import Iterable

from competition.columns import base_models, encoder, starter, text
from competition.columns.source import ColumnSource
from competition.errors import InputError
from competition.features import graph
from competition.features.arrays import Feature, features_of
from competition.models.registry import BASE_MODELS

# A saved model names its sources' kinds by these keys.
SOURCES: dict[str, type[ColumnSource]] = {
    "text": text.TextFeatures,
    "encoder": encoder.EncoderFeatures,
    "cosine": starter.Cosine,
    "entailment": starter.EntailmentOutputs,
    "quick_model": base_models.WordModel,
    "cross_encoder": base_models.CrossEncoder,
}
KEYS = ("id", "test_id", "fold", "is_duplicate")  # stand beside the features in tables
GRAPH_FEATURES = [
    feature
    for family, module in graph.FAMILIES.items()
    for feature in features_of(family, module.MEANINGS)
]


def fixed_features() -> list[Feature]:
    """Return the inputs whose names do not depend on a run's settings."""
    return [*(feature for kind in SOURCES.values() for feature in kind.FEATURES), *GRAPH_FEATURES]


def extra_features(names: Iterable[str], beside: list[Feature]) -> list[Feature]:
    """A name that is taken gets a prefix, as a stack finds its inputs by name."""
    free = free_names(names, [*KEYS, *(feature.name for feature in beside)], "extra_")
    return [Feature(name, "extra", "A column from --extra") for name in free]


def free_names(names: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """Return the names, with a prefix on any that is taken."""
    used = set(taken)
    free = []
    for name in names:
        while name in used:
            name = prefix + name
        used.add(name)
        free.append(name)
    return free


def without(features: list[Feature], dropped: list[str]) -> list[Feature]:
    kept = [one for one in features if one.name not in dropped and one.family not in dropped]
    if not kept:
        raise InputError("drop leaves no feature to learn from. Take a name out of it.")
    return kept


def require_known_names(dropped: list[str], extra: list[str], models: Iterable[str]) -> None:
    """A name may be dropped even if this run has no such column, so one file suits every preset."""
    features = fixed_features()
    for model in (*BASE_MODELS, *models):
        features += base_models.cross_encoder_features(model)
    known = [*{name for one in features for name in one[:2]}, "text_stack"]
    known += ["extra", *free_names(extra, known, "extra_")]
    for name in set(dropped) - set(known):
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "`qqp importance` lists them."
        raise InputError(f"drop: no feature or family is named {name!r}. {hint}")


def require_free_names(cross_encoders: Iterable[str]) -> None:
    """A cross-encoder's name is that of its column and of its files."""
    taken = {name for one in fixed_features() for name in one[:2]} | {*KEYS, *BASE_MODELS, *SOURCES}
    taken |= {"features", "first_look", "text_stack", "final_stack", "extra", "reason"}
    for name in cross_encoders:
        if name in taken or name.endswith("_change") or not re.fullmatch(r"[a-z]\w{0,40}", name):
            raise InputError(
                f"cross_encoders.{name}: choose another name, in lower-case letters, digits and _."
            )

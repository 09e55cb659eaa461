"""Every input of a stack, with its family and its one-line meaning."""

import difflib
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import NamedTuple

from competition.errors import InputError
from competition.features import graph, text
from competition.models.pretrained import encoder
from competition.models.registry import BASE_MODELS
from competition.scoring import starter


class Feature(NamedTuple):
    name: str
    family: str
    meaning: str


def _of_families(families: Mapping[str, ModuleType]) -> list[Feature]:
    return [
        Feature(name, family, meaning)
        for family, module in families.items()
        for name, meaning in module.MEANINGS.items()
    ]


KEYS = ("id", "test_id", "fold", "is_duplicate")  # stand beside the features in tables
TEXT_FEATURES = _of_families(text.FAMILIES)
ENCODER_FEATURES = _of_families({"encoder": encoder})
STARTER_FEATURES = _of_families({"starter": starter})
GRAPH_FEATURES = _of_families(graph.FAMILIES)
TRANSFORMER_CHANGE = Feature(
    "transformer_change", "transformer", "The transformer's logit less the first look; 0 if unread"
)
MEANINGS = {
    feature.name: feature.meaning
    for feature in (
        *TEXT_FEATURES,
        *ENCODER_FEATURES,
        *STARTER_FEATURES,
        *GRAPH_FEATURES,
        TRANSFORMER_CHANGE,
    )
}


def meaning_of(name: str, family: str = "") -> str:
    if family == "extra":
        return "A column from --extra"
    return MEANINGS.get(name, f"Logit of the {name} model")


def model_features(models: Iterable[str]) -> list[Feature]:
    """Each model's logit is a family of its own."""
    return [Feature(name, name, meaning_of(name)) for name in models]


def extra_features(names: Iterable[str], beside: list[Feature]) -> list[Feature]:
    """A name that is taken gets a prefix, as a stack finds its inputs by name."""
    free = free_names(names, [*KEYS, *(feature.name for feature in beside)], "extra_")
    return [Feature(name, "extra", meaning_of(name, "extra")) for name in free]


def free_names(names: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """Return the names, with a prefix on any that is taken."""
    used, free = set(taken), []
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


def require_known_names(dropped: list[str], extra: list[str]) -> None:
    known = [*MEANINGS, *text.FAMILIES, *graph.FAMILIES, *BASE_MODELS, "encoder", "text_stack"]
    known += ["extra", *free_names(extra, known, "extra_")]
    for name in set(dropped) - set(known):
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "`qqp importance` lists them."
        raise InputError(f"drop: no feature or family is named {name!r}. {hint}")

"""What to train, settled and checked before any training."""

from dataclasses import dataclass

import numpy as np

from competition.errors import InputError
from competition.models.interface import ModelError
from competition.models.registry import pretrained_digest
from competition.reading.pairs import PairTable
from competition.reading.sources import Source
from competition.runtime.terminal import warn
from competition.settings import Layer, Settings, build_settings, flattened, preset_layer


@dataclass(frozen=True)
class Recipe:
    preset: str
    settings: Settings
    changed_settings: Layer  # those that differ from the preset's, under dotted names
    vectors: Source | None
    seed: int
    fold_grouping: str  # the setting, with `auto` settled


def default_preset(*devices: str) -> str:
    return "gpu" if "cuda" in devices else "cpu"


def choose_recipe(
    pairs: PairTable, source: object, preset: str, chosen: Layer, vectors: Source | None, seed: int
) -> Recipe:
    layer = preset_layer(preset, len(pairs))
    settings = _with_usable_models(build_settings(layer, chosen), named="models" in chosen)
    _check_size(pairs, settings.folds, source)
    usual = flattened(build_settings(layer).model_dump())
    values = flattened(settings.model_dump())
    changed = {name: value for name, value in values.items() if usual[name] != value}
    # Unless test pairs show otherwise, the model will meet questions that it has not seen.
    grouping = "questions" if settings.fold_grouping == "auto" else settings.fold_grouping
    return Recipe(preset, settings, changed, vectors, seed, grouping)


def _check_size(train: PairTable, folds: int, source: object) -> None:
    counts = np.bincount(train.labels, minlength=2)
    if len(train) < 4 * folds:
        raise InputError(
            f"{source}: too few rows. {folds} folds need at least {4 * folds} pairs, and it has "
            f"{len(train)}."
        )
    if not counts.all():
        raise InputError(
            f"{source}: one class only, as every label is {counts.argmax()}. Training needs both "
            "0 and 1."
        )
    if counts.min() < folds:
        raise InputError(
            f"{source}: too few rows labelled {counts.argmin()}. {folds} folds need at least "
            f"{folds}, and it has {counts.min()}."
        )


def _with_usable_models(settings: Settings, named: bool) -> Settings:
    """A preset goes on without a model whose weights cannot be had. A user's own list does not."""
    usable = []
    for name, model_settings in settings.of_models().items():
        try:
            pretrained_digest(name, model_settings)
            usable.append(name)
        except ModelError as error:
            if named:
                raise InputError(f"{name}: {error}") from error
            warn(f"Going on without {name}: {error}")
    return settings.model_copy(update={"models": usable})

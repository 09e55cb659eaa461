"""What to train, settled and checked before any training."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.models.interface import ModelError, Weights
from competition.models.registry import BASE_MODELS
from competition.reading.groups import Grouped
from competition.reading.pairs import PairTable
from competition.reading.sources import Source
from competition.runtime.services import Services
from competition.runtime.terminal import inform, warn
from competition.scoring.encoders import (
    AUTO,
    NONE,
    Pretrained,
    choose_encoder,
    warn_if_it_has_seen_quora,
)
from competition.settings import Layer, Settings, build_settings, flattened, preset_layer
from competition.training.drawn_pairs import PAIRS_A_QUESTION, draw_pairs

QUESTIONS_A_CPU_ENCODES = 40_000  # in about five minutes on two cores


class Choices(NamedTuple):
    """What the user asked for."""

    preset: str
    settings: Layer
    vectors: Source | None
    seed: int


@dataclass(frozen=True)
class Recipe:
    preset: str
    settings: Settings
    changed_settings: Layer  # those that differ from the preset's, under dotted names
    vectors: Source | None
    seed: int
    fold_grouping: str  # the setting, with `auto` settled
    encoder: Pretrained | None  # reads each question
    word_encoder: Pretrained | None  # lends its token vectors to the networks
    retriever: Pretrained | None
    backbones: dict[str, Weights]  # of the base models that fine-tune one


def default_preset(*devices: str) -> str:
    return "gpu" if "cuda" in devices else "cpu"


def prepare(
    data: PairTable | Grouped,
    source: object,
    choices: Choices,
    services: Services,
    test_rows: int = 0,
) -> tuple[PairTable, Recipe]:
    """Settle the recipe, and draw the pairs if the data is groups. Test rows count only as work."""
    is_grouped = isinstance(data, Grouped)
    if isinstance(data, Grouped):
        questions, rows = data.questions, PAIRS_A_QUESTION * len(data.questions)
    else:
        questions, rows = pa.concat_arrays([data.question1, data.question2]).unique(), len(data)
    # Which pairs were drawn says nothing about any others, so groups get no graph.
    fixed = {"graph": False} if is_grouped else {}
    layer = preset_layer(choices.preset, rows) | fixed
    settings = build_settings(layer, choices.settings, fixed)
    if isinstance(data, PairTable):
        _check_size(data, settings.folds, source)
    settings, backbones = _fetch_backbones(settings, named="models" in choices.settings)

    encoder, word_encoder, retriever = _encoders(settings, questions, 2 * test_rows, services)

    if isinstance(data, Grouped):
        data = draw_pairs(data, retriever, settings.folds, choices.seed, services)
        inform(f"Drew {len(data):,} pairs from {len(questions):,} questions.")
        if len(np.unique(2 * data.folds + data.labels)) < 2 * settings.folds:
            raise InputError(
                f"{source}: too few questions for each of {settings.folds} folds to hold "
                "duplicates and others. Add groups, or lower `folds`."
            )
    usual = flattened(build_settings(layer).model_dump())
    values = flattened(settings.model_dump())
    # Unless test pairs show otherwise, the model will meet questions that it has not seen.
    by_rows = settings.fold_grouping == "rows" and not is_grouped
    return data, Recipe(
        preset=choices.preset,
        settings=settings,
        changed_settings={name: value for name, value in values.items() if usual[name] != value},
        vectors=choices.vectors,
        seed=choices.seed,
        fold_grouping="rows" if by_rows else "questions",
        encoder=encoder,
        word_encoder=word_encoder,
        retriever=retriever,
        backbones=backbones,
    )


def _encoders(
    settings: Settings, questions: pa.Array, more: int, services: Services
) -> tuple[Pretrained | None, ...]:
    """The recipe's three encoders, given that `more` questions will be read besides these."""
    on_gpu = "cuda" in (services.device, services.worker_device)
    affordable = on_gpu or len(questions) + more <= QUESTIONS_A_CPU_ENCODES
    reads = affordable or settings.always_encode or settings.encoder != AUTO
    if not reads:
        inform("With this many questions on a CPU, the encoder reads none. See `always_encode`.")
    warn_if_it_has_seen_quora(settings.encoder)
    for model in settings.of_models().values():
        warn_if_it_has_seen_quora(getattr(model, "backbone", ""))

    lends = settings.token_vector_dimensions > 0
    encoder = choose_encoder("encoder", settings.encoder if reads or lends else NONE, questions)
    backbone = settings.retriever.backbone
    retriever = choose_encoder(
        "retriever", backbone if affordable or backbone != AUTO else NONE, questions
    )
    return encoder if reads else None, encoder if lends else None, retriever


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


def _fetch_backbones(settings: Settings, named: bool) -> tuple[Settings, dict[str, Weights]]:
    """A preset goes on without a model whose weights cannot be had. A user's own list does not."""
    usable, backbones = [], {}
    for name, model_settings in settings.of_models().items():
        try:
            if fetch := BASE_MODELS[name].fetch_backbone:
                backbones[name] = fetch(model_settings)
            usable.append(name)
        except ModelError as error:
            if named:
                raise InputError(f"{name}: {error}") from error
            warn(f"Going on without {name}: {error}")
    return settings.model_copy(update={"models": usable}), backbones

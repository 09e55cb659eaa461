"""What to train, settled and checked before any training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.language import is_english
from competition.models.interface import ModelError
from competition.models.pretrained.network import Pretrained
from competition.reading.groups import Grouped
from competition.reading.pairs import PairTable
from competition.reading.sources import Source
from competition.runtime.compute import Compute
from competition.runtime.log import inform, warn
from competition.scoring.encoders import AUTO, NONE, choose_encoder, warn_if_it_has_seen_quora
from competition.scoring.model_files import Parts
from competition.scoring.origin import are_quoras, seen_hashes
from competition.scoring.preparation import Preparation
from competition.scoring.starter import starter_parts
from competition.search.drawn_pairs import MIN_FOLD_MEMBERS, PAIRS_A_QUESTION
from competition.settings import (
    WITH_STARTER,
    Layer,
    Settings,
    build_settings,
    flattened,
    merged,
    preset_layer,
)
from competition.sources.catalogue import SOURCES
from competition.sources.source import ColumnSource, Plan

QUESTIONS_A_CPU_ENCODES = 40_000
TEST_PAIRS_A_CPU_READS = 100_000  # with pretrained networks, more would take hours
QUESTIONS_ENCODED_A_MINUTE = 8000  # on two cores
MANY_GROUPED_QUESTIONS = 2000


@dataclass(frozen=True)
class Recipe:
    """The settings, with every `auto` in them settled and every pretrained model fetched."""

    preset: str
    settings: Settings
    changed_settings: Layer  # those that differ from the preset's, under dotted names
    vectors: Source | None
    seed: int
    fold_grouping: str
    start: Parts | None  # the starter, if training starts from it
    preparation: Preparation
    plan: Plan
    sources: Sequence[ColumnSource]  # not yet fitted
    word_encoder: Pretrained | None  # provides token vectors for the networks
    retriever: Pretrained | None
    is_quoras: bool  # the training file is Quora's, or a part of it


def settle_recipe(
    data: PairTable | Grouped,
    test_rows: int,
    preset: str,
    chosen: Layer,
    vectors: Source | None,
    seed: int,
    compute: Compute,
    whole: PairTable | Grouped | None = None,
) -> Recipe:
    """Lay the user's `chosen` settings over the preset, as it suits this data.

    If `data` is a sample of a `whole` file, only the sizes of the networks and trees follow it.
    """
    whole = whole or data
    if isinstance(whole, Grouped):
        questions = whole.questions
        # We draw the pairs from the groups, so their graph says nothing about any other pairs.
        fixed: Layer = {"graph": False, "fold_grouping": "questions"}
    else:
        questions = pa.concat_arrays([whole.question1, whole.question2]).unique()
        fixed = {}
    pairs = whole.links if isinstance(whole, Grouped) else whole
    is_quoras = pairs is not None and are_quoras(seen_hashes(pairs))
    # The training data decides the model. A test file matters only where it would take hours.
    on_gpu = "cuda" in (compute.device, compute.worker_device)
    is_small = len(questions) <= QUESTIONS_A_CPU_ENCODES
    is_test_long = test_rows > TEST_PAIRS_A_CPU_READS

    usual = preset_layer(preset, _pair_count(data), _pair_count(whole))
    start = _starter(build_settings(usual, chosen), questions, is_small, is_test_long, is_quoras)
    usual["folds"] = min(build_settings(usual).folds, _most_folds(data))
    usual = _suited(usual, chosen, whole, bool(start), is_small and not is_test_long)
    settings, backbones = _backbones(build_settings(usual, chosen, fixed), "models" in chosen)

    makes_features = settings.always_encode or settings.encoder != AUTO
    makes_features |= on_gpu or (is_small and not is_test_long)
    if not makes_features:
        count = len(questions) + 2 * test_rows
        inform(
            f"Skipping the sentence encoder's features: {count:,} questions would take about "
            f"{count / QUESTIONS_ENCODED_A_MINUTE:.0f} minutes on two CPU cores. Set "
            "always_encode = true to include them."
        )
    gives_vectors = settings.token_vector_dimensions > 0
    for name in (settings.encoder, *(backbone.name for backbone in backbones.values())):
        warn_if_it_has_seen_quora(name)

    held = [start.search_profile.retriever] if start else []  # one network may play two roles
    wanted = settings.encoder if makes_features or gives_vectors else NONE
    encoder = choose_encoder("encoder", wanted, questions, held)
    wanted = settings.retriever.backbone
    wanted = NONE if wanted == AUTO and not (is_small or on_gpu) else wanted
    retriever = choose_encoder("retriever", wanted, questions, [*held, encoder])

    preparation = Preparation()
    if start:
        preparation = start.preparation if is_english(questions) else Preparation(cleans=True)
    inherited = start.sources.listed if start else ()
    plan = Plan(settings, encoder if makes_features else None, backbones, inherited)
    before = flattened(build_settings(usual, fixed).model_dump())
    after = flattened(settings.model_dump())
    return Recipe(
        preset=preset,
        settings=settings,
        changed_settings={
            name: value for name, value in after.items() if before.get(name) != value
        },
        vectors=vectors,
        seed=seed,
        # Unless test pairs show otherwise, the model will meet questions that it has not seen.
        fold_grouping="rows" if settings.fold_grouping == "rows" else "questions",
        start=start,
        preparation=preparation,
        plan=plan,
        sources=[source for kind in SOURCES.values() for source in kind.planned(plan)],
        word_encoder=encoder if gives_vectors else None,
        retriever=retriever,
        is_quoras=is_quoras,
    )


def _suited(
    layer: Layer, chosen: Layer, data: PairTable | Grouped, with_starter: bool, is_small: bool
) -> Layer:
    """Return the preset's layer with the folds, base models and gate that suit this data."""
    preset, has_groups = build_settings(layer), isinstance(data, Grouped)
    layer = dict(layer)
    if with_starter and is_small:
        layer = merged(layer, WITH_STARTER["small_set"])
        sooner = layer["transformer_min_rows"]
        layer["transformer_min_rows"] = min(sooner, preset.transformer_min_rows)

    questions = len(data.questions) if isinstance(data, Grouped) else 0
    rows = len(data) if isinstance(data, PairTable) else PAIRS_A_QUESTION * questions
    if with_starter and has_groups:
        rows = 0  # tuning the retriever takes the time that a transformer would
    if rows < build_settings(layer, chosen).transformer_min_rows:
        layer["models"] = [name for name in preset.models if name != "transformer"]

    shares_gate = build_settings(layer, chosen).of_cross_encoders()
    if with_starter and questions >= MANY_GROUPED_QUESTIONS and not shares_gate:
        layer = merged(layer, WITH_STARTER["many_groups"])
    return layer


def _pair_count(data: PairTable | Grouped) -> int:
    return len(data) if isinstance(data, PairTable) else PAIRS_A_QUESTION * len(data.questions)


def _most_folds(data: PairTable | Grouped) -> int:
    """Each fold needs a few pairs of both labels, or two groups."""
    if isinstance(data, Grouped):
        sizes = np.bincount(data.groups)
        return max(
            2, int(np.maximum((sizes > 1).sum() // 2, np.sort(sizes)[-2] // MIN_FOLD_MEMBERS))
        )
    return max(2, min(len(data) // 4, int(np.bincount(data.labels, minlength=2).min())))


def _starter(
    settings: Settings, questions: pa.Array, is_small: bool, is_test_long: bool, is_quoras: bool
) -> Parts | None:
    named = settings.starter is True
    by_default = settings.starter == AUTO and settings.encoder == AUTO and is_small
    if not (named or (by_default and is_english(questions))):
        return None
    if is_quoras and not named:
        inform(
            "These are Quora's pairs, so the starter is left out: its encoder has seen their "
            "labels. To use it all the same, set starter = true in --config."
        )
        return None
    if is_test_long and not named:
        warn(
            f"Leaving out the starter, as it would take hours on over {TEST_PAIRS_A_CPU_READS:,} "
            "test pairs. To keep it, set starter = true in --config, or train without a test file."
        )
        return None
    try:
        starter = starter_parts()
    except InputError as error:
        if named:
            raise
        warn(f"Going on without the starter, so scores will be poorer. {error}")
        return None
    inform("Starting from the starter model.")
    if is_quoras:
        warn("The starter's encoder has seen Quora's labels, so it flatters the scores on them.")
    return starter


def _backbones(settings: Settings, named: bool) -> tuple[Settings, dict[str, Pretrained]]:
    """A preset goes on without a model whose weights cannot be had. A user's own list does not."""
    backbones, models = {}, list(settings.of_models())
    for name, section in settings.of_cross_encoders().items():
        try:
            backbones[name] = Pretrained.fetch(section.backbone, "pairs")
        except ModelError as error:
            if named or name in settings.cross_encoders:
                raise InputError(f"{name}: {error}") from error
            warn(f"Going on without {name}: {error}")
            models.remove(name)
    return settings.model_copy(update={"models": models}), backbones


def require_enough_pairs(train: PairTable, folds: int, source: object) -> None:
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

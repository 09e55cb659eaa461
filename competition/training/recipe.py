"""What to train, settled and checked before any training."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.language import is_english
from competition.models.interface import ModelError, Weights
from competition.models.registry import BASE_MODELS
from competition.reading.groups import Grouped
from competition.reading.pairs import PairTable
from competition.reading.sources import Source
from competition.runtime.compute import Compute
from competition.runtime.log import inform, warn
from competition.scoring.encoders import (
    AUTO,
    NONE,
    Pretrained,
    choose_encoder,
    warn_if_it_has_seen_quora,
)
from competition.scoring.preparation import Preparation
from competition.scoring.starter import Starter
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
    encoder: Pretrained | None  # its similarities are features
    word_encoder: Pretrained | None  # provides token vectors for the networks
    retriever: Pretrained | None
    starter: Starter | None
    backbones: dict[str, Weights]  # of the base models that fine-tune one
    preparation: Preparation


def settle_recipe(
    data: PairTable | Grouped,
    test_rows: int,
    preset: str,
    chosen: Layer,
    vectors: Source | None,
    seed: int,
    compute: Compute,
) -> Recipe:
    """Lay the user's `chosen` settings over the preset, as it suits this much data."""
    if isinstance(data, Grouped):
        questions = data.questions
        # We draw the pairs from the groups, so their graph says nothing about any other pairs.
        fixed: Layer = {"graph": False, "fold_grouping": "questions"}
    else:
        questions, fixed = pa.concat_arrays([data.question1, data.question2]).unique(), {}
    on_gpu = "cuda" in (compute.device, compute.worker_device)
    is_small = len(questions) <= QUESTIONS_A_CPU_ENCODES
    is_test_long = test_rows > TEST_PAIRS_A_CPU_READS and not on_gpu

    layer = preset_layer(preset, _training_rows(data))
    starter = _fetch_starter(build_settings(layer, chosen), questions, is_small, is_test_long)
    layer = merged(
        _suited(layer, chosen, data, bool(starter), is_small and not is_test_long), fixed
    )
    settings, backbones = _fetch_backbones(build_settings(layer, chosen, fixed), "models" in chosen)
    encoder, word_encoder, retriever = _fetch_encoders(
        settings, questions, test_rows, is_small or on_gpu, is_test_long
    )
    preparation = Preparation()
    if starter:
        preparation = Preparation(True, starter.english_words() if is_english(questions) else None)
        if retriever and retriever.name == starter.coefficients["encoder"]:
            retriever = Pretrained(retriever.name, starter.encoder)

    usual, values = flattened(build_settings(layer).model_dump()), flattened(settings.model_dump())
    return Recipe(
        preset=preset,
        settings=settings,
        changed_settings={name: value for name, value in values.items() if usual[name] != value},
        vectors=vectors,
        seed=seed,
        # Unless test pairs show otherwise, the model will meet questions that it has not seen.
        fold_grouping="rows" if settings.fold_grouping == "rows" else "questions",
        encoder=encoder,
        word_encoder=word_encoder,
        retriever=retriever,
        starter=starter,
        backbones=backbones,
        preparation=preparation,
    )


def _suited(
    layer: Layer, chosen: Layer, data: PairTable | Grouped, with_starter: bool, is_small: bool
) -> Layer:
    """Return the preset's layer with the folds, base models and gate that suit this data."""
    preset = build_settings(layer)
    layer = layer | {"folds": min(preset.folds, _most_folds(data))}
    if with_starter and is_small:
        layer = merged(layer, WITH_STARTER["small_set"])
        sooner = layer["transformer_min_rows"]
        layer["transformer_min_rows"] = min(sooner, preset.transformer_min_rows)

    # With the starter, groups tune the retriever, which takes the time that a transformer would.
    tunes_retriever = with_starter and isinstance(data, Grouped)
    rows = 0 if tunes_retriever else _training_rows(data)
    if rows < build_settings(layer, chosen).transformer_min_rows:
        layer["models"] = [name for name in preset.models if name != "transformer"]

    many_groups = isinstance(data, Grouped) and len(data.questions) >= MANY_GROUPED_QUESTIONS
    if with_starter and many_groups and "transformer" not in build_settings(layer, chosen).models:
        layer = merged(layer, WITH_STARTER["many_groups"])
    return layer


def _training_rows(data: PairTable | Grouped) -> int:
    return PAIRS_A_QUESTION * len(data.questions) if isinstance(data, Grouped) else len(data)


def _most_folds(data: PairTable | Grouped) -> int:
    """Each fold needs a few pairs of both labels, or two groups."""
    if isinstance(data, Grouped):
        sizes = np.bincount(data.groups)
        return max(
            2, int(np.maximum((sizes > 1).sum() // 2, np.sort(sizes)[-2] // MIN_FOLD_MEMBERS))
        )
    return max(2, min(len(data) // 4, int(np.bincount(data.labels, minlength=2).min())))


def _fetch_encoders(
    settings: Settings, questions: pa.Array, test_rows: int, affordable: bool, is_test_long: bool
) -> tuple[Pretrained | None, ...]:
    """Return the recipe's `encoder`, `word_encoder` and `retriever`."""
    count, is_wanted = (
        len(questions) + 2 * test_rows,
        settings.always_encode or settings.encoder != AUTO,
    )
    makes_features = is_wanted or (affordable and not is_test_long)
    if not makes_features:
        inform(
            f"Skipping the sentence encoder's features: {count:,} questions would take about "
            f"{count / QUESTIONS_ENCODED_A_MINUTE:.0f} minutes on two CPU cores. Set "
            "always_encode = true to include them."
        )
    warn_if_it_has_seen_quora(settings.encoder)
    for model in settings.of_models().values():
        warn_if_it_has_seen_quora(getattr(model, "backbone", ""))

    provides_vectors = settings.token_vector_dimensions > 0
    wanted = settings.encoder if makes_features or provides_vectors else NONE
    encoder = choose_encoder("encoder", wanted, questions)
    wanted = settings.retriever.backbone
    wanted = NONE if wanted == AUTO and not affordable else wanted
    return (
        encoder if makes_features else None,
        encoder if provides_vectors else None,
        choose_encoder("retriever", wanted, questions),
    )


def _fetch_starter(
    settings: Settings, questions: pa.Array, is_small: bool, is_test_long: bool
) -> Starter | None:
    named = settings.starter is True
    by_default = settings.starter == AUTO and settings.encoder == AUTO and is_english(questions)
    if not (named or (by_default and is_small)):
        return None
    if is_test_long and not named:
        warn(
            f"Leaving out the starter, as it would take hours on over {TEST_PAIRS_A_CPU_READS:,} "
            "test pairs. To keep it, set starter = true in --config, or train without a test file."
        )
        return None
    try:
        starter = Starter.fetch()
    except ModelError as error:
        if named:
            raise InputError(f"starter: {error}.") from error
        warn(f"Going on without the starter: {error}. Scores will be poorer.")
        return None
    inform(
        "Starting from the starter model. Its encoder has seen Quora's labels, which "
        "flatters scores on Quora's pairs."
    )
    return starter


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

"""Reads and checks all that can be known about a run before any training."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from competition.errors import InputError
from competition.features.arrays import Array, is_among
from competition.options import Options
from competition.reading.extra import Extra, read_extra
from competition.reading.groups import Grouped, read_training
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import MOST_FOLDS, PairTable, read_pairs
from competition.reading.questions import table_source
from competition.reading.sources import NoTableError, Source, find_table
from competition.reading.vector_sources import TRAIN, find_vectors, vectors_in
from competition.runtime.compute import Compute, open_compute
from competition.runtime.folders import read_committed
from competition.runtime.log import inform, warn
from competition.scoring.encoders import NONE
from competition.scoring.origin import SAMPLE, is_seen, question_hashes, seen_hashes
from competition.search.drawn_pairs import draw_pairs
from competition.settings import build_settings, chosen_settings, merged
from competition.sources.catalogue import require_free_names, require_known_names
from competition.training.folds import warn_of_parted_copies
from competition.training.recipe import Recipe, require_enough_pairs, settle_recipe
from competition.training.sampling import sampled

DEFAULT_DATA = Path("data")
SAMPLE_NOTICE = (
    "This is the bundled SAMPLE, a few hundred model-labelled pairs, so its scores mean little. "
    "For a real run, put Kaggle's train.csv and test.csv (or its zip) in data/, or pass --data."
)
TOUCHING_SHARE = 0.01


@dataclass(frozen=True)
class Inputs:
    train: PairTable
    test: PairTable | None
    extra: Extra
    recipe: Recipe
    is_sample: bool
    options: Options


def with_data(options: Options) -> Options:
    """Fill in where the data is: `data/`, or the sample if there is none and none was named."""
    if options.data or (options.train and options.test):
        return options
    if DEFAULT_DATA.exists() and (not options.train or _is_in_default_data(options.train)):
        return replace(options, data=DEFAULT_DATA)
    if options.train:
        return replace(options, vectors=options.vectors or vectors_in(DEFAULT_DATA))
    if options.test:
        raise InputError("--test needs --train, unless --data holds the training file.")
    inform(SAMPLE_NOTICE)
    out = options.out / "sample" if _holds_real_run(options.out) else options.out
    return replace(options, data=SAMPLE, out=out, vectors=options.vectors or TRAIN)


def _is_in_default_data(train: Path) -> bool:
    """Is this the training file that `data/`'s test file belongs to?"""
    try:
        found, test = (find_table(DEFAULT_DATA, role) for role in ("train", "test"))
    except InputError:
        return False
    return found.path.resolve() == train.resolve() and not test.members


def _holds_real_run(out: Path) -> bool:
    try:
        return not json.loads(read_committed(out, "metrics.json") or b"")["sample"]
    except (OSError, ValueError, KeyError, TypeError):
        return any((out / name).exists() for name in ("submission.csv", "metrics.json", "model"))


@contextmanager
def open_run(options: Options) -> Iterator[tuple[Inputs, Compute]]:
    with open_compute(options.cache, options.device, options.threads, options.cluster) as compute:
        with compute.stage("read"):
            inputs = _read_inputs(options, compute)
        train_rows, test_rows = len(inputs.train), len(inputs.test or ())
        inform(
            f"{train_rows:,} training and {test_rows:,} test pairs; preset {inputs.recipe.preset} "
            f"on {compute.device}, {compute.threads} thread(s)."
        )
        yield inputs, compute.for_rows(max(train_rows, test_rows))


def _read_inputs(options: Options, compute: Compute) -> Inputs:
    chosen, is_sample = chosen_settings(options.config, options.models), options.data == SAMPLE
    has_card = "cuda" in (compute.device, options.device)
    preset = options.preset or ("gpu" if has_card else "cpu")
    if is_sample and options.train is None:  # it must run with no network
        preset = options.preset or "cpu"
        chosen = merged({"encoder": NONE, "retriever": {"backbone": NONE}}, chosen)
    require_free_names(build_settings(chosen).cross_encoders)
    reading = Reading(options.encoding, parse_columns(options.columns), not options.no_header)
    if options.train is None:
        source: Source | Frame = find_table(options.data or DEFAULT_DATA, "train")
    else:
        source = table_source(options.train, reading)
    test_source = _test_source(options, reading)
    if options.extra and not test_source:
        raise InputError("--extra joins the final stack, which needs test pairs. Pass --test.")

    data = whole = read_training(source, reading)
    if options.rows:
        data = sampled(whole, options.rows, build_settings(chosen).fold_seed)
    has_own_folds = isinstance(data, PairTable) and data.folds is not None
    if isinstance(data, PairTable) and data.folds is not None:
        chosen = chosen | {"folds": _count_folds(data.folds, source)}
        warn_of_parted_copies(data)
    test = read_pairs(test_source, reading, "test") if test_source else None
    vectors = find_vectors(options.vectors, options.data)
    recipe = settle_recipe(
        data, len(test or ()), preset, chosen, vectors, int(options.seed), compute, whole
    )
    if has_own_folds:
        recipe = replace(recipe, fold_grouping="column")

    if isinstance(data, Grouped):
        train: PairTable = draw_pairs(
            data,
            source,
            recipe.retriever,
            recipe.preparation,
            recipe.settings.folds,
            recipe.settings.fold_seed,
            compute,
        )
    else:
        train = data
        require_enough_pairs(train, recipe.settings.folds, source)
    extra = Extra({}, {})
    if test:
        if options.extra:
            extra = read_extra(
                [table_source(one, reading) for one in options.extra], train, test, reading
            )
        warn_of_repeats(train, test)
        if recipe.settings.fold_grouping == "auto" and not has_own_folds:
            assert isinstance(whole, PairTable)
            recipe = replace(recipe, fold_grouping=grouping_for(whole, test))
    require_known_names(recipe.settings.drop, list(extra.train), recipe.settings.cross_encoders)
    return Inputs(train, test, extra, recipe, is_sample, options)


def _count_folds(folds: Array, source: object) -> int:
    count = len(np.unique(folds))
    if not 2 <= count <= MOST_FOLDS:
        raise InputError(
            f"{source}: the fold column has {count:,} different value(s), and must have from 2 to "
            f"{MOST_FOLDS}."
        )
    return count


def _test_source(options: Options, reading: Reading) -> Source | Frame | None:
    """Only a run that names its training file may go without a test file."""
    if options.test is not None:
        return table_source(options.test, reading)
    try:
        return find_table(options.data, "test") if options.data else None
    except NoTableError:
        if options.train is not None:
            return None
        raise


def grouping_for(train: PairTable, test: PairTable) -> str:
    """If test pairs reuse training questions, let held-out pairs reuse them too."""
    known = np.unique(question_hashes(train))
    touching = is_among(known, question_hashes(test).ravel()).reshape(2, -1).any(axis=0)
    return "rows" if touching.mean() >= TOUCHING_SHARE else "questions"


def warn_of_repeats(train: PairTable, test: PairTable) -> None:
    if repeats := is_seen(test, seen_hashes(train)).sum():
        warn(
            f"{repeats:,} of the {len(test):,} test pairs are also training pairs. The models have "
            "seen their labels, so those scores say nothing about new pairs."
        )

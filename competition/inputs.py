"""Reads and checks all that can be known about a run before any training."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from competition.columns.catalogue import require_free_names, require_known_names
from competition.errors import InputError
from competition.options import Options
from competition.reading.extra import Extra, read_extra
from competition.reading.groups import Grouped, read_training
from competition.reading.input_files import InputFile, NoTableError, find_table
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import PairTable, read_pairs
from competition.reading.questions import table_source
from competition.reading.vector_sources import TRAIN, find_vectors, vectors_in
from competition.runtime.compute import Compute, open_compute
from competition.runtime.folders import read_committed
from competition.runtime.log import inform, warn
from competition.serving.origin import SAMPLE, is_seen, seen_hashes
from competition.settings import build_settings, chosen_settings
from competition.training.facts import find_facts
from competition.training.folds import check_own_folds, require_enough_pairs
from competition.training.recipe import Recipe, settle_recipe
from competition.training.sampling import sampled

DEFAULT_DATA = Path("data")
SAMPLE_NOTICE = (
    "This is the bundled SAMPLE, a few hundred model-labelled pairs, so its scores mean little. "
    "For a real run, put Kaggle's train.csv and test.csv (or its zip) in data/, or pass --data."
)


@dataclass(frozen=True)
class Inputs:
    train: PairTable
    test: PairTable | None
    extra: Extra
    recipe: Recipe
    is_sample: bool
    options: Options
    parted_copies: int  # pairs whose copies lie in several of the user's own folds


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
        train_rows = len(inputs.train)
        test_rows = len(inputs.test or ())
        inform(
            f"{train_rows:,} training and {test_rows:,} test pairs; preset {inputs.recipe.preset} "
            f"on {compute.device}, {compute.threads} thread(s)."
        )
        yield inputs, compute.for_rows(max(train_rows, test_rows))


def _read_inputs(options: Options, compute: Compute) -> Inputs:
    chosen = chosen_settings(options.config, options.models)
    asked = build_settings(chosen)
    require_free_names(asked.cross_encoders)
    reading = Reading(options.encoding, parse_columns(options.columns), not options.no_header)
    train_file = _train_source(options, reading)
    test_file = _test_source(options, reading)
    if options.extra and not test_file:
        raise InputError("--extra joins the final stack, which needs test pairs. Pass --test.")

    whole = read_training(train_file, reading)
    data = sampled(whole, options.rows, asked.fold_seed) if options.rows else whole
    parted_copies = check_own_folds(data, train_file) if isinstance(data, PairTable) else 0
    test = read_pairs(test_file, reading, "test") if test_file else None

    is_sample = options.data == SAMPLE and options.train is None
    has_card = "cuda" in (compute.device, compute.worker_device)
    facts = find_facts(data, whole, test, has_card, is_sample)
    preset = options.preset or ("gpu" if has_card and not is_sample else "cpu")
    vectors = find_vectors(options.vectors, options.data)
    recipe = settle_recipe(facts, preset, chosen, vectors, int(options.seed))

    if isinstance(data, Grouped):
        from competition.groups.drawn_pairs import draw_pairs  # only groups need search

        train: PairTable = draw_pairs(data, train_file, recipe, compute)
    else:
        train = data
        require_enough_pairs(train, recipe.settings.folds, train_file)
    extra = Extra({}, {})
    if test:
        extra = read_extra(options.extra, train, test, reading)
        warn_of_repeats(train, test)
    require_known_names(recipe.settings.drop, list(extra.train), recipe.settings.cross_encoders)
    return Inputs(train, test, extra, recipe, is_sample, options, parted_copies)


def _train_source(options: Options, reading: Reading) -> InputFile | Frame:
    if options.train is None:
        return find_table(options.data or DEFAULT_DATA, "train")
    return table_source(options.train, reading)


def _test_source(options: Options, reading: Reading) -> InputFile | Frame | None:
    """Only a run that names its training file may go without a test file."""
    if options.test is not None:
        return table_source(options.test, reading)
    try:
        return find_table(options.data, "test") if options.data else None
    except NoTableError:
        if options.train is not None:
            return None
        raise


def warn_of_repeats(train: PairTable, test: PairTable) -> None:
    if repeats := is_seen(test, seen_hashes(train)).sum():
        warn(
            f"{repeats:,} of the {len(test):,} test pairs are also training pairs. The models have "
            "seen their labels, so those scores say nothing about new pairs."
        )

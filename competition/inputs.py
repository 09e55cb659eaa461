"""Reads and checks all that can be known about a run before any training."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from competition.columns.base_models import CrossEncoder
from competition.columns.catalogue import require_free_names, require_known_names
from competition.columns.encoder import EncoderFeatures
from competition.errors import InputError
from competition.features.arrays import Array
from competition.options import Options
from competition.reading.extra import Extra, read_extra
from competition.reading.groups import DrawnPairs, Grouped, read_training
from competition.reading.input_files import InputFile, NoTableError, find_table
from competition.reading.label_check import IDS_ONLY, holds_only_ids
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import PairTable, read_pairs
from competition.reading.questions import table_source
from competition.reading.sample_submission import USUAL_HEADER, submission_header
from competition.reading.train_only import TrainOnly, listed_tables, read_train_only
from competition.reading.vector_sources import TRAIN, find_vectors, vectors_in
from competition.runtime.compute import Compute, open_compute
from competition.runtime.digests import digest
from competition.runtime.files import file_digest
from competition.runtime.folders import read_committed
from competition.runtime.log import inform, warn
from competition.serving.origin import SAMPLE, is_seen, seen_hashes, training_digest
from competition.settings import build_settings, chosen_settings
from competition.training.added_rows import require_true_parents
from competition.training.facts import find_facts
from competition.training.folds import check_own_folds, require_enough_pairs
from competition.training.recipe import Recipe, settle_recipe
from competition.training.sampling import sampled

DEFAULT_DATA = Path("data")
ROWS_WORTH_A_SAMPLE = 20_000
INPUT_NAMES = {
    "train": "training file",
    "folds": "fold column",
    "train_only": "--train-only pairs",
    "test": "test file",
    "vectors": "word vectors",
    "pretrained": "pretrained weights",
    "extra": "--extra columns",
}
SAMPLE_NOTICE = (
    "This is the bundled SAMPLE, a few hundred model-labelled pairs, so its scores mean little. "
    "For a real run, put Kaggle's train.csv and test.csv (or its zip) in data/, or pass --data."
)


@dataclass(frozen=True)
class RunInputs:
    train: PairTable
    train_only: TrainOnly | None
    test: PairTable | None
    extra: Extra
    recipe: Recipe
    is_sample: bool
    options: Options
    split_copies: int  # pairs whose copies lie in several of the user's own folds
    submission_header: tuple[str, str]

    @cached_property
    def training_pairs(self) -> Array:
        """The hashes of the training file's pairs, for `is_seen`."""
        return seen_hashes(self.train, whole_questions=isinstance(self.train, DrawnPairs))

    @property
    def learned_pairs(self) -> Array:
        """Those, and the added pairs'."""
        seen = self.training_pairs
        return np.union1d(seen, seen_hashes(self.train_only.pairs)) if self.train_only else seen

    @cached_property
    def added_test_pairs(self) -> int:
        """How many test pairs are among the added pairs, and not in the training file."""
        if not (self.test and self.train_only):
            return 0
        is_added = is_seen(self.test, seen_hashes(self.train_only.pairs))
        return int((is_added & ~is_seen(self.test, self.training_pairs)).sum())

    @cached_property
    def digests(self) -> dict[str, Any]:
        """What `metrics.json` records of the inputs, and what `repeat` checks."""
        train, test, extra, recipe = self.train, self.test, self.extra, self.recipe
        sources = recipe.sources
        encoder = next((one.network for one in sources if isinstance(one, EncoderFeatures)), None)
        backbones = {
            one.name: one.backbone.weights
            for one in sources
            if isinstance(one, CrossEncoder) and one.backbone
        }
        added = self.train_only
        train_only = added and {
            "rows": len(added.pairs),
            "digest": digest(training_digest(added.pairs), [added.children, added.parents]),
        }
        return {
            "train": {"rows": len(train), "digest": training_digest(train)},
            "folds": None if train.folds is None else digest(train.folds),
            "train_only": train_only,
            "test": test
            and {"rows": len(test), "digest": digest(test.ids, test.question1, test.question2)},
            "vectors": recipe.vectors and file_digest(recipe.vectors.path),
            "pretrained": digest(encoder and (encoder.name, encoder.weights), backbones),
            "extra": {"columns": list(extra.train), "digest": digest([extra.train, extra.test])},
        }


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
def open_run(options: Options) -> Iterator[tuple[RunInputs, Compute]]:
    with open_compute(options.cache, options.device, options.threads, options.cluster) as compute:
        with compute.stage("read"):
            inputs = _read_inputs(options, compute)
            _require_unchanged(inputs)
        train_rows = len(inputs.train)
        test_rows = len(inputs.test or ())
        inform(
            f"{train_rows:,} training and {test_rows:,} test pairs; preset {inputs.recipe.preset} "
            f"on {compute.device}, {compute.threads} thread(s)."
        )
        if train_rows > ROWS_WORTH_A_SAMPLE:
            other_preset = "" if inputs.recipe.preset == "quick" else "--preset quick or "
            inform(f"For a shorter try, pass {other_preset}--rows {ROWS_WORTH_A_SAMPLE}.")
        yield inputs, compute.for_rows(max(train_rows, test_rows))
    _recall_failed_downloads(inputs)


def _recall_failed_downloads(inputs: RunInputs) -> None:
    """The first warnings have long scrolled away."""
    missing = inputs.recipe.not_downloaded
    if inputs.recipe.vectors is None and inputs.options.vectors != TRAIN:
        missing = ["GloVe's word vectors", *missing]
    if missing:
        warn(
            f"This run went without {' and '.join(missing)}, which could not be downloaded, so it "
            "scores worse than its preset can. Its first warnings give the cause."
        )


def _read_inputs(options: Options, compute: Compute) -> RunInputs:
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
    split_copies = check_own_folds(data, train_file) if isinstance(data, PairTable) else 0
    test = read_pairs(test_file, reading, "test") if test_file else None

    train_only = None
    if tables := listed_tables(options.train_only):
        if isinstance(whole, Grouped) or isinstance(data, Grouped):
            raise InputError("--train-only needs a training file of labelled pairs, not of groups.")
        train_only = read_train_only(tables, whole, reading)
        require_true_parents(train_only, whole)
        train_only = train_only.within_sample(whole, data)

    is_sample = options.train is None and Path(options.data or "").resolve() == SAMPLE.resolve()
    has_gpu = "cuda" in (compute.device, compute.worker_device)
    facts = find_facts(data, whole, test, has_gpu, is_sample)
    vectors = find_vectors(options.vectors, options.data)
    recipe = settle_recipe(facts, options.preset, chosen, vectors, int(options.seed))

    if isinstance(data, Grouped):
        from competition.groups.drawn_pairs import draw_pairs  # only groups need search

        train: PairTable = draw_pairs(data, train_file, recipe, compute)
    else:
        train = data
        require_enough_pairs(train, recipe.settings.folds, train_file)
        if holds_only_ids(train):
            warn(f"{train_file}: {IDS_ONLY}")
    extra = Extra({}, {})
    header = USUAL_HEADER
    if test:
        extra = read_extra(options.extra, train, test, reading)
        header = options.submission_header or submission_header(
            test_file, options.data, test.ids, options.encoding
        )
    require_known_names(recipe.settings.drop, list(extra.train), recipe.settings.cross_encoders)
    inputs = RunInputs(
        train, train_only, test, extra, recipe, is_sample, options, split_copies, header
    )
    if test and (repeats := is_seen(test, inputs.training_pairs).sum()):
        warn(
            f"{repeats:,} of the {len(test):,} test pairs are also training pairs. The models have "
            "seen their labels, so any test scores leave them out."
        )
    if inputs.added_test_pairs:
        inform(
            f"{inputs.added_test_pairs:,} test pairs are among the --train-only pairs. Any test "
            "scores count them, so that runs on this training file are scored on the same rows."
        )
    return inputs


def _require_unchanged(inputs: RunInputs) -> None:
    """A run of an earlier release recorded fewer digests."""
    expected = inputs.options.expected_digests or {}
    changed = [
        name
        for key, name in INPUT_NAMES.items()
        if key in expected and expected[key] != inputs.digests[key]
    ]
    if changed:
        raise InputError(
            f"This run's {' and '.join(changed)} changed since it was made. Restore the original, "
            "or start a new run with the config.toml in its folder as --config."
        )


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

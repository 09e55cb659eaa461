"""Opens a run: reads and checks all that can be known before any training."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from competition.cache import Cache
from competition.cluster import connect
from competition.errors import InputError
from competition.files import require_writable
from competition.options import Options
from competition.reading.extra import Extra, read_extra
from competition.reading.layout import parse_columns
from competition.reading.pairs import PairTable, Reading, read_pairs
from competition.reading.sources import Source, find_table
from competition.settings import Settings, build_settings, flattened, preset_layer, read_config
from competition.stages.lexicon import TRAIN, find_vectors
from competition.stopwatch import Stopwatch
from competition.terminal import say
from competition.threads import limit_threads
from competition.workers import Processes, ThisProcess, Workers, local_device
from models.boosters import Machine
from models.interface import ModelError
from models.registry import pretrained_digest

DEFAULT_DATA = Path("data")
SAMPLE = Path(__file__).with_name("sample")
SAMPLE_NOTICE = (
    "This is the bundled SAMPLE, a few hundred model-labelled pairs, so its scores mean little. "
    "For a real run, put Kaggle's train.csv and test.csv (or its zip) in data/, or pass --data."
)
ROWS_WORTH_PROCESSES = 3000


@dataclass(frozen=True)
class Run:
    options: Options
    preset: str
    settings: Settings
    train: PairTable
    test: PairTable
    extra: Extra
    vectors: Source | None
    machine: Machine
    cache: Cache
    workers: Workers
    stopwatch: Stopwatch

    @property
    def changed_settings(self) -> dict[str, object]:
        """The settings that differ from the preset's, under dotted names."""
        usual = flattened(build_settings(preset_layer(self.preset, len(self.train))).model_dump())
        chosen = flattened(self.settings.model_dump())
        return {name: value for name, value in chosen.items() if usual[name] != value}


def with_data(options: Options) -> Options:
    """Fill in where the data is: `data/`, or the sample if there is none and none was named."""
    if options.data or (options.train and options.test):
        return options
    if DEFAULT_DATA.exists():
        return replace(options, data=DEFAULT_DATA)
    if options.train or options.test:
        raise InputError("--train and --test go together, unless --data holds the other file.")
    say(SAMPLE_NOTICE)
    out = options.out / "sample" if _holds_real_run(options.out) else options.out
    return replace(options, data=SAMPLE, out=out, vectors=options.vectors or TRAIN)


def _holds_real_run(out: Path) -> bool:
    try:
        return not json.loads((out / "metrics.json").read_bytes())["sample"]
    except (OSError, ValueError, KeyError, TypeError):
        return any((out / name).exists() for name in ("submission.csv", "metrics.json", "model"))


@contextmanager
def open_run(options: Options) -> Iterator[Run]:
    stopwatch = Stopwatch()
    threads = limit_threads(options.threads)
    # On a cluster, `--device cuda` speaks of the workers.
    device = local_device(
        "auto" if options.cluster and options.device == "cuda" else options.device
    )
    preset = options.preset or ("gpu" if "cuda" in (device, options.device) else "cpu")
    chosen = read_config(options.config)
    if options.models is not None:
        chosen["models"] = [name.strip() for name in options.models.split(",") if name.strip()]
        build_settings(chosen, origin="--models")
    require_writable(options.out)
    cache = Cache(options.cache)

    with ExitStack() as stack:
        cluster = options.cluster and stack.enter_context(connect(options.cluster, options.device))
        with stopwatch.stage("read"):
            sources = [_source(options, role) for role in ("train", "test")]
            reading = Reading(options.encoding, parse_columns(options.columns))
            train = read_pairs(sources[0], reading, training=True)
            test = read_pairs(sources[1], reading)
            extra = read_extra([*map(Source, options.extra or ())], train, test, options.encoding)
        layer = preset_layer(preset, len(train))
        settings = _with_usable_models(build_settings(layer, chosen), named="models" in chosen)
        _check_size(train, settings.folds, sources[0])
        vectors = find_vectors(options.vectors, options.data)
        say(
            f"{len(train):,} training and {len(test):,} test pairs; preset {preset} on {device}, "
            f"{threads} thread(s)."
        )

        few = max(len(train), len(test)) < ROWS_WORTH_PROCESSES
        local = ThisProcess() if device == "cuda" or threads == 1 or few else Processes(threads)
        yield Run(
            options=options,
            preset=preset,
            settings=settings,
            train=train,
            test=test,
            extra=extra,
            vectors=vectors,
            machine=Machine(threads, device),
            cache=cache,
            workers=cluster or local,
            stopwatch=stopwatch,
        )


def _source(options: Options, role: str) -> Source:
    path = getattr(options, role)
    return Source(path) if path else find_table(options.data or DEFAULT_DATA, role)


def _check_size(train: PairTable, folds: int, source: Source) -> None:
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
            say(f"Going on without {name}: {error}")
    return settings.model_copy(update={"models": usable})

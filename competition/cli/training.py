"""The commands that train: `run`, `repeat`, `features` and `tune`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from competition.cli.options import (
    CacheFolder,
    ClusterAddress,
    Columns,
    Config,
    Data,
    Device,
    Encoding,
    Extra,
    Models,
    NoHeader,
    Out,
    Preset,
    Rows,
    RunName,
    RunsFolder,
    Seed,
    StackName,
    Test,
    Threads,
    Train,
    TrainOnly,
    TrustExtra,
    Vectors,
    prepared,
)
from competition.cli.startup import trimmed_imports
from competition.cli.terminal import decimals, print_table
from competition.errors import InputError
from competition.options import DEFAULT_CACHE, DEFAULT_OUT, Options
from competition.runtime.log import inform


def run(
    data: Data = None,
    train: Train = None,
    test: Test = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    vectors: Vectors = None,
    extra: Extra = None,
    trust_extra: TrustExtra = False,
    train_only: TrainOnly = None,
    preset: Preset = None,
    config: Config = None,
    models: Models = None,
    device: Device = "auto",
    out: Out = DEFAULT_OUT,
    cache: CacheFolder = DEFAULT_CACHE,
    seed: Seed = Options.seed,
    test_prior: Annotated[
        str, Option(metavar="auto|none|RATE", help="The test set's rate of duplicates.")
    ] = Options.test_prior,
    threads: Threads = None,
    cluster: ClusterAddress = None,
    rows: Rows = None,
    name: RunName = None,
) -> None:
    """Train everything, and write submission.csv, report.html and model/."""
    options = Options(**locals())
    from competition.inputs import with_data

    _run_and_print(with_data(options))


def repeat(
    run: Annotated[Path, Argument(help="A run's name or folder.")],
    name: RunName = None,
    cache: Annotated[
        Path | None, Option(help="Folder of finished stages.", show_default="the run's")
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda", "mps"] | None,
        Option(help="Where networks run.", show_default="the run's"),
    ] = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Make a run again beside itself, unless its inputs have changed."""
    from competition.experiments.repeating import recorded_options
    from competition.outputs.history import find_run

    options = recorded_options(find_run(out, run))
    _run_and_print(
        replace(options, name=name, cache=cache or options.cache, device=device or options.device)
    )


def _run_and_print(options: Options) -> None:
    from competition.inputs import SAMPLE_NOTICE
    from competition.pipeline import run_pipeline

    outcome = run_pipeline(options)
    scores = outcome.score_table
    lines = [[str(model), *map(decimals, row)] for model, row in scores.iterrows()]
    print_table(["model", *scores.columns], lines)
    submits = ", and final_stack writes the submission" if outcome.submission else ""
    print(f"predict and search use text_stack{submits}.")
    print(outcome.judgement.verdict)
    if outcome.submission and outcome.submission.correction.test_rate:
        inform(outcome.submission.correction.reason)
    result = options.out / ("submission.csv" if outcome.submission else "model")
    inform(f"Wrote {result}. The details are in report.html beside it.")
    if outcome.inputs.is_sample:
        inform(SAMPLE_NOTICE)


def features(
    output: Annotated[
        Path, Option(help="The .parquet file to write, or with --from-run a new folder.")
    ],
    pairs: Annotated[Path | None, Argument(help="A file of pairs.")] = None,
    from_run: Annotated[
        Path | None,
        Option(help="A run's name or folder, to write all its training and test columns."),
    ] = None,
    train: Annotated[
        Path | None, Option(help="Pairs to take IDF from.", show_default="PAIRS")
    ] = None,
    vectors: Vectors = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    seed: Seed = Options.seed,
    threads: Threads = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Write the text features of a file of pairs, or a run's whole feature matrix."""
    if from_run and not pairs:
        from competition.experiments.matrices import write_matrices
        from competition.outputs.history import find_run

        write_matrices(find_run(out, from_run), output, threads)
        return
    if from_run or not pairs:
        raise InputError("Use either: features PAIRS, or: features --from-run FOLDER.")
    with trimmed_imports():
        from competition.training.feature_file import write_features

    with prepared(threads, encoding, columns, no_header) as reading:
        write_features(pairs, output, train, vectors, reading, seed)


def tune(
    model: Annotated[str, Option(help="A base model, lightgbm or xgboost.")],
    trials: Annotated[int, Option(min=0, help="Trials to add to the study.")] = 20,
    stack: StackName = None,
    timeout: Annotated[
        float | None, Option(min=0, help="Seconds that the search may take.")
    ] = None,
    storage: Annotated[
        str | None, Option(help="PostgreSQL URL.", show_default="study.db in --out")
    ] = None,
    data: Data = None,
    train: Train = None,
    test: Test = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    vectors: Vectors = None,
    extra: Extra = None,
    trust_extra: TrustExtra = False,
    train_only: TrainOnly = None,
    preset: Preset = None,
    config: Config = None,
    models: Models = None,
    device: Device = "auto",
    out: Out = DEFAULT_OUT,
    cache: CacheFolder = DEFAULT_CACHE,
    seed: Seed = Options.seed,
    threads: Threads = None,
    cluster: ClusterAddress = None,
    rows: Rows = None,
) -> None:
    """Search a model's settings with Optuna, and write best.toml for --config."""
    options = Options(**{key: value for key, value in locals().items() if hasattr(Options, key)})
    from competition.experiments.tuning.tune import tune_model
    from competition.inputs import with_data

    print(tune_model(with_data(options), model, stack, trials, timeout, storage).attrs["verdict"])

"""The command line. Heavy libraries load inside the verbs, so that `--help` is quick."""

import errno
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from competition import __version__
from competition.errors import InputError
from competition.kaggle.options import Options
from competition.runtime.startup import quick_imports
from competition.runtime.terminal import showing_log

if TYPE_CHECKING:
    from competition.reading.layout import Reading

app = typer.Typer(
    help="Find duplicate questions. With no verb, `run` trains and writes a submission.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    Path | None, Option(help="Folder or zip with train.* and test.*.", show_default="data/")
]
Train = Annotated[Path | None, Option(help="The training pairs.")]
Test = Annotated[Path | None, Option(help="The test pairs.")]
Columns = Annotated[
    str | None,
    Option(help="Column names: question1=A,question2=B,label=C,id=D; or question=A,group=B."),
]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data, and --columns gives positions from 1.")
]
Encoding = Annotated[str, Option(help="Encoding of text files.")]
Vectors = Annotated[str | None, Option(help="A vectors file, a gensim-data name, or 'train'.")]
Extra = Annotated[
    tuple[Path, Path] | None,
    Option(metavar="TRAIN_FILE TEST_FILE", help="Your own feature columns, joined by id."),
]
Preset = Annotated[
    Literal["quick", "cpu", "overnight", "gpu"] | None,
    Option(help="How much work to do.", show_default="gpu with CUDA, else cpu"),
]
Config = Annotated[Path | None, Option(help="TOML file of settings that override the preset.")]
Models = Annotated[str | None, Option(help="Base models to train, such as gru,attention,ngram.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="Where networks run.")]
Out = Annotated[Path, Option(help="Folder of the run's outputs.")]
CacheFolder = Annotated[Path, Option(help="Folder of finished stages.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Seeds everything.")]
Threads = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all")]
ClusterAddress = Annotated[str | None, Option(help="Address of a Dask scheduler.")]
StackName = Annotated[
    Literal["final", "text"] | None,
    Option(help="Which stack.", show_default="final, if there are test pairs"),
]
ModelFolder = Annotated[Path, Option(help="The model/ folder of a run.")]
Questions = Annotated[
    Path, Argument(help="A table with a question column, or one question a line.")
]
QuestionColumns = Annotated[str | None, Option(help="Unusual column names: question=A,id=B.")]
CsvOutput = Annotated[
    Path | None, Option(help="The .csv file to write.", show_default="standard output")
]
RetrievalMethod = Annotated[
    Literal["auto", "bm25", "dense", "both"], Option(help="How candidates are found.")
]
Retriever = Annotated[
    str | None, Option(help="A sentence encoder's name or folder.", show_default="the model's")
]
Rows = Annotated[int | None, Option(min=1, help="Train on a seeded sample of this many.")]
DEFAULT_MODEL = Options.out / "model"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"qqp {__version__}")
        raise typer.Exit


@app.callback()
def _options_of_the_program(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    data: Data = None,
    train: Train = None,
    test: Test = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    vectors: Vectors = None,
    extra: Extra = None,
    preset: Preset = None,
    config: Config = None,
    models: Models = None,
    device: Device = "auto",
    out: Out = Options.out,
    cache: CacheFolder = Options.cache,
    seed: Seed = Options.seed,
    test_prior: Annotated[
        str, Option(metavar="auto|none|RATE", help="The test set's share of duplicates.")
    ] = Options.test_prior,
    threads: Threads = None,
    cluster: ClusterAddress = None,
    rows: Rows = None,
    name: Annotated[
        str | None, Option(help="For compare and blend.", show_default="the time")
    ] = None,
) -> None:
    """Train everything, and write submission.csv, report.html and model/."""
    options = Options(**locals())
    from competition.pipeline import run_pipeline

    run_pipeline(options)


@app.command()
def features(
    pairs: Annotated[Path, Argument(help="A file of pairs.")],
    output: Annotated[Path, Option(help="The .parquet file to write.")],
    train: Annotated[
        Path | None, Option(help="Pairs to take IDF from.", show_default="PAIRS")
    ] = None,
    vectors: Vectors = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    seed: Seed = Options.seed,
    threads: Threads = None,
) -> None:
    """Write the text features of a file of pairs, one row a pair."""
    with quick_imports():
        from competition.training.feature_file import write_features

    with _prepared(threads, encoding, columns, no_header) as reading:
        write_features(pairs, output, train, vectors, reading, seed)


@app.command()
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
    preset: Preset = None,
    config: Config = None,
    models: Models = None,
    device: Device = "auto",
    out: Out = Options.out,
    cache: CacheFolder = Options.cache,
    seed: Seed = Options.seed,
    threads: Threads = None,
    cluster: ClusterAddress = None,
    rows: Rows = None,
) -> None:
    """Search a model's settings with Optuna, and write best.toml for --config."""
    options = Options(**{key: value for key, value in locals().items() if hasattr(Options, key)})
    from competition.tuning.search import tune_model

    tune_model(options, model, stack, trials, timeout, storage)


@app.command()
def importance(
    out: Out = Options.out,
    stack: StackName = None,
    by: Annotated[Literal["shap", "gain"], Option(help="What to rank features by.")] = "shap",
    top: Annotated[int, Option(min=1, help="Features to show.")] = 25,
) -> None:
    """Rank the features and families of the finished run in --out."""
    from competition.report.tables import print_importance

    print_importance(out, stack, by, top)


@app.command()
def compare(
    names: Annotated[
        list[str] | None, Argument(help="Two runs' names.", show_default="the last two")
    ] = None,
    out: Out = Options.out,
) -> None:
    """Show what differs between two runs, and whether the second is better."""
    from competition.runs import experiments

    experiments.compare(out, names or [])


@app.command()
def blend(
    names: Annotated[list[str], Argument(help="Two or more runs' names.")],
    output: Annotated[Path, Option(help="The .csv file to write.")],
    out: Out = Options.out,
) -> None:
    """Mix runs' predictions into one submission."""
    from competition.runs import experiments

    experiments.blend(out, names, output)


@app.command()
def predict(
    pairs: Annotated[Path | None, Argument(help="A file of pairs.")] = None,
    pair: Annotated[tuple[str, str] | None, Option(metavar="Q1 Q2", help="One pair.")] = None,
    model: ModelFolder = DEFAULT_MODEL,
    output: CsvOutput = None,
    explain: Annotated[bool, Option("--explain", help="With --pair, show why.")] = False,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Score new pairs with a saved model."""
    if bool(pairs) == bool(pair) or (output and not pairs) or (explain and not pair):
        raise InputError(
            "Use either: predict PAIRS [--output FILE.csv], or: predict --pair Q1 Q2 [--explain]."
        )
    with quick_imports():
        from competition.search import commands

    with _prepared(threads, encoding, columns, no_header) as reading:
        if pair:
            commands.predict_pair(model, device, pair, explain)
        elif pairs:
            commands.predict_file(model, device, pairs, output, reading)


@app.command()
def index(
    questions: Questions,
    output: Annotated[Path, Option(help="The folder to write.")],
    model: ModelFolder = DEFAULT_MODEL,
    add: Annotated[bool, Option("--add", help="Extend the index in --output.")] = False,
    remove: Annotated[
        bool, Option("--remove", help="Take the file's ids out of the index in --output.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Discard the questions already stored in --output.")
    ] = False,
    retrieval: RetrievalMethod = "auto",
    retriever: Retriever = None,
    cache: CacheFolder = Options.cache,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Index a collection of questions for `search`."""
    if add + remove + replace > 1:
        raise InputError("Use only one of --add, --remove and --replace.")
    if add and (retriever or retrieval != "auto"):
        raise InputError("--add keeps the index's own model and retrievers. Leave out the others.")
    with quick_imports():
        from competition.search import commands

    chosen = commands.RetrieverOptions(retrieval, retriever, cache)
    with _prepared(threads, encoding, columns, no_header) as reading:
        if add:
            commands.add_to_index(questions, device, output, chosen, reading)
        elif remove:
            commands.remove_from_index(questions, device, output, reading)
        else:
            commands.index_file(questions, model, device, output, chosen, reading, replace)


@app.command()
def dedupe(
    questions: Questions,
    model: ModelFolder = DEFAULT_MODEL,
    output: CsvOutput = None,
    threshold: Annotated[float, Option(help="Raise it for smaller, surer groups.")] = 0.5,
    retrieval: RetrievalMethod = "auto",
    retriever: Retriever = None,
    cache: CacheFolder = Options.cache,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Sort questions into groups of duplicates, and mark one to keep from each."""
    with quick_imports():
        from competition.search import commands

    chosen = commands.RetrieverOptions(retrieval, retriever, cache)
    with _prepared(threads, encoding, columns, no_header) as reading:
        commands.dedupe_file(questions, model, device, output, threshold, chosen, reading)


@app.command()
def evaluate(
    pairs: Annotated[Path, Argument(help="A file of labelled pairs.")],
    model: ModelFolder = DEFAULT_MODEL,
    precision: Annotated[
        float | None, Option(min=0, max=1, help="Find the threshold that reaches this.")
    ] = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Measure a saved model: log loss, AUC, and precision and recall by threshold."""
    from competition.scoring import evaluation

    with _prepared(threads, encoding, columns, no_header) as reading:
        evaluation.evaluate(pairs, model, device, precision, reading)


@app.command()
def search(
    index: Annotated[Path, Option(help="The folder that `index` wrote.")],
    question: Annotated[str | None, Argument(help="One question.")] = None,
    queries: Annotated[Path | None, Option(help="A file of questions, as for `index`.")] = None,
    output: CsvOutput = None,
    top: Annotated[int, Option(min=1, max=1000, help="Results for each query.")] = 10,
    min_probability: Annotated[float, Option(min=0, max=1, help="Leave out less likely rows.")] = 0,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Find a question's duplicates in an indexed collection."""
    asked = queries if question is None else question
    if asked is None or (queries and question is not None):
        raise InputError("Use either: search QUESTION, or: search --queries FILE.")
    with quick_imports():
        from competition.search import commands

    with _prepared(threads, encoding, columns, no_header) as reading:
        commands.search(index, device, asked, output, top, min_probability, reading)


@contextmanager
def _prepared(
    threads: int | None, encoding: str, columns: str | None, no_header: bool
) -> Iterator["Reading"]:
    """Limit the threads of the libraries loaded so far, and say how files are to be read."""
    from competition.reading.layout import Reading, parse_columns
    from competition.runtime.threads import thread_limit

    with thread_limit(threads):
        yield Reading(encoding, parse_columns(columns), not no_header)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or (
        arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    ):
        arguments = ["run", *arguments]
    try:
        with showing_log(), _stopping_cleanly():
            app(arguments)
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            _fail(
                f"{place}the disk is full. Free some space and run again; finished work is cached."
            )
        _fail(f"{place}{error.strerror or error}.")


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Unwind on SIGTERM as on Ctrl-C, so that drafts are removed and a trial is marked failed."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        if received:
            raise SystemExit(128 + received[0])


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(2)

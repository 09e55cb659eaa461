"""The options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from competition.options import DEFAULT_OUT

if TYPE_CHECKING:
    from competition.reading.layout import Reading

Data = Annotated[
    Path | None, Option(help="Folder or zip with train.* and test.*.", show_default="data/")
]
Train = Annotated[Path | None, Option(help="The training pairs.")]
Test = Annotated[Path | None, Option(help="The test pairs.")]
Columns = Annotated[
    str | None,
    Option(
        help="Column names: question1=A,question2=B,label=C,id=D,fold=E; or question=A,group=B."
    ),
]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data, and --columns gives positions from 1.")
]
Encoding = Annotated[str, Option(help="Encoding of text files.")]
Vectors = Annotated[str | None, Option(help="A vectors file, a gensim-data name, or 'train'.")]
Extra = Annotated[
    list[Path] | None,
    Option(
        metavar="TRAIN_FILE TEST_FILE", help="Your own feature columns, joined by id. Repeatable."
    ),
]
TrustExtra = Annotated[
    bool, Option("--trust-extra", help="Use --extra's files even if they look broken.")
]
TrainOnly = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Pairs to learn from and never validate on. Repeatable."),
]
RunName = Annotated[
    str | None, Option(help="A named run keeps its model.", show_default="the time")
]
Preset = Annotated[
    Literal["quick", "cpu", "overnight", "gpu"] | None,
    Option(help="How much work to do.", show_default="gpu with CUDA, else cpu"),
]
Config = Annotated[Path | None, Option(help="TOML file of settings that override the preset.")]
Models = Annotated[str | None, Option(help="Base models to train, such as gru,attention,ngram.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="Where networks run.")]
Out = Annotated[Path, Option(help="Folder of the run's outputs.")]
RunsFolder = Annotated[Path, Option(help="The --out of the runs, in which names are looked up.")]
CacheFolder = Annotated[Path, Option(help="Folder of finished stages.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Seeds the models.")]
Threads = Annotated[
    int | None, Option(min=1, help="Cores to use.", show_default="OMP_NUM_THREADS, else all")
]
ClusterAddress = Annotated[str | None, Option(help="Address of a Dask scheduler.")]
StackName = Annotated[
    Literal["final", "text"] | None,
    Option(help="Which stack.", show_default="final, if there are test pairs"),
]
ModelFolder = Annotated[
    str | None,
    Option(
        help="A run's name or folder, a model's folder, or 'starter'.",
        show_default="submissions/model, else starter",
    ),
]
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
Rows = Annotated[int | None, Option(min=1, help="Train on a sample of this many connected pairs.")]


@contextmanager
def prepared(
    threads: int | None, encoding: str, columns: str | None, no_header: bool
) -> Iterator["Reading"]:
    """Limit the threads of the libraries loaded so far, and say how files are to be read."""
    from competition.reading.layout import Reading, parse_columns
    from competition.runtime.threads import thread_limit

    with thread_limit(threads):
        yield Reading(encoding, parse_columns(columns), not no_header)


def model_named(given: str | None, out: Path = DEFAULT_OUT) -> str | None:
    """Turn a run's name or folder in `--model` into the folder of its model."""
    from competition.outputs.history import model_of_run

    if given is None and out != DEFAULT_OUT:
        return str(out / "model")
    return model_of_run(out, given)

"""Training from Python. The arguments mean what the command line's options do."""

import html
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.experiments.analysis import mistakes
from competition.experiments.matrices import test_matrix, training_matrix
from competition.experiments.outcome import Outcome
from competition.features.corpus import Corpus
from competition.features.text import NAMES, text_features
from competition.inputs import open_run
from competition.kaggle.prior import check_prior
from competition.options import DEFAULT_OUT, Options
from competition.pipeline import run_pipeline, run_stages
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.questions import pair_blocks
from competition.reading.vector_sources import find_vectors
from competition.runtime.scratch import Scratch, scratch_folder
from competition.serving.model import Device, Model
from competition.serving.scores_file import typed_ids
from competition.training.feature_file import plain_lexicon

File = str | PathLike[str]
Config = File | Mapping[str, Any] | None


def train(
    pairs: Any,
    *,
    preset: str | None = None,
    config: Config = None,
    vectors: File | None = None,
    seed: int = 0,
    models: Iterable[str] | None = None,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    device: Device = "auto",
    threads: int | None = None,
    cache: File | None = None,
) -> Model:
    """Train on a DataFrame, an Arrow table, records or a file of labelled pairs.

    With a `group` among the `columns`, the rows are questions in groups that mean the same.
    Without a `cache` folder, nothing is written. Progress goes to the logger named `competition`.
    """
    arguments: dict[str, Any] = locals() | {"train": pairs, "cache": cache and Path(cache)}
    del arguments["pairs"]
    if pairs is None:
        raise InputError("train takes a table or a file of labelled pairs.")
    with open_run(Options(**arguments)) as (inputs, compute):
        return run_stages(inputs, "none", compute).model(device)


class RunResult:
    """What `run` returns."""

    def __init__(self, outcome: Outcome, device: str, scratch: object) -> None:
        self._outcome = outcome
        self._device = device
        self._scratch = scratch  # a temporary cache lasts for as long as this result does
        self.scores = outcome.scores
        self.importance = outcome.importance
        self.baselines = outcome.judgement.baselines
        self.submission = None
        if made := outcome.submission:
            ids = typed_ids(made.test.ids).to_pandas()
            self.submission = pd.DataFrame({"test_id": ids, "is_duplicate": made.probabilities})

    def __repr__(self) -> str:
        return f"{self._outcome.score_table.round(4)}\n{self._outcome.judgement.verdict}"

    def _repr_html_(self) -> str:
        """What a notebook displays."""
        table = self._outcome.score_table.to_html(float_format="{:.4f}".format, na_rep="")
        return f"{table}<p>{html.escape(self._outcome.judgement.verdict)}</p>"

    @cached_property
    def model(self) -> Model:
        return self._outcome.model(self._device)

    @cached_property
    def out_of_fold(self) -> pd.DataFrame:
        return self._outcome.out_of_fold_table

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """Its ids have the type of those in `out_of_fold`, so that the two tables join."""
        return mistakes(self._outcome).astype({"id": self.out_of_fold["id"].dtype})

    def features(
        self, held_out_fold: int | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the training and the test matrix of the last stack.

        To cross-validate another learner, ask for each `held_out_fold` in turn: the `known` columns
        then use none of its labels.
        """
        outcome = self._outcome
        made = self._outcome.submission
        rows = training_matrix(outcome.inputs.train, outcome.last_stack.data, held_out_fold)
        test = pa.concat_tables(test_matrix(made.inputs)).to_pandas() if made else None
        return rows.to_pandas(), test


def run(
    train: Any,
    test: Any = None,
    *,
    preset: str | None = None,
    config: Config = None,
    vectors: File | None = None,
    seed: int = 0,
    models: Iterable[str] | None = None,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    device: Device = "auto",
    threads: int | None = None,
    cache: File | None = None,
    extra: tuple[Any, Any] | list[tuple[Any, Any]] | None = None,
    test_prior: str | float = "auto",
    rows: int | None = None,
    out: File | None = None,
    name: str | None = None,
) -> RunResult:
    """Run the whole pipeline on tables or files. With `out`, also write the usual outputs there."""
    arguments: dict[str, Any] = dict(locals())
    if train is None:
        raise InputError("run takes a table or a file of labelled pairs.")
    if name is not None and out is None:
        raise InputError("name is a run's name in the history/ of `out`. Pass `out` too.")
    scratch = Scratch()  # the test pairs' columns must wait somewhere
    arguments |= {"cache": Path(cache or scratch.name), "out": Path(out or "")}
    arguments["test_prior"] = str(test_prior)
    options = Options(**arguments)
    if out is not None:
        return RunResult(run_pipeline(options), device, scratch)
    check_prior(options.test_prior)
    with open_run(options) as (inputs, compute):
        return RunResult(run_stages(inputs, options.test_prior, compute), device, scratch)


def tune(
    train: Any,
    test: Any = None,
    *,
    model: str,
    trials: int = 20,
    stack: Literal["final", "text"] | None = None,
    timeout: float | None = None,
    storage: str | None = None,
    preset: str | None = None,
    config: Config = None,
    vectors: File | None = None,
    seed: int = 0,
    models: Iterable[str] | None = None,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    device: Device = "auto",
    threads: int | None = None,
    cache: File | None = None,
    extra: tuple[Any, Any] | list[tuple[Any, Any]] | None = None,
    rows: int | None = None,
    out: File = DEFAULT_OUT,
) -> pd.DataFrame:
    """Search one model's settings, and write the study and `best.toml` in `out`.

    Returns the study's trials, best first. The table's `attrs` hold the `verdict`, the `gain` with
    its `error`, whether it `is_clear`, and the path of the `config`.
    """
    arguments = {name: value for name, value in locals().items() if hasattr(Options, name)}
    from competition.experiments.tuning.tune import tune_model  # Optuna is slow to import

    if train is None or stack not in (None, "final", "text"):
        raise InputError("tune takes labelled pairs, and 'final' or 'text' as its stack.")
    with scratch_folder() as scratch:
        arguments.update(cache=Path(cache or scratch), out=Path(out))
        return tune_model(Options(**arguments), model, stack, trials, timeout, storage)


def pair_features(
    pairs: Any,
    *,
    vectors: File | None = None,
    train: Any = None,
    columns: ColumnNames = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the text features of every pair, with IDF from `train` or else from the pairs."""

    def corpus_of(given: Any) -> Corpus:
        blocks = list(pair_blocks(given, Reading(columns=parse_columns(columns))))
        if not blocks:
            raise InputError("pair_features needs at least one pair.")
        return Corpus.of(*(pa.concat_arrays(side) for side in zip(*blocks, strict=True)))

    corpus = corpus_of(pairs)
    known = corpus if train is None else corpus_of(train)
    lexicon = plain_lexicon(known, find_vectors(vectors, None), seed)
    index = pairs.index if isinstance(pairs, pd.DataFrame) else None
    return pd.DataFrame(text_features(corpus, lexicon), index, NAMES)

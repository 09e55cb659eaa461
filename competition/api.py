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
from competition.experiments.matrices import test_matrix, training_matrix
from competition.features.corpus import Corpus
from competition.features.text import NAMES, text_features
from competition.inputs import open_run
from competition.kaggle.prior import check_prior
from competition.options import DEFAULT_OUT, Options
from competition.outputs.analysis import mistakes
from competition.outputs.outcome import Outcome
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
    train_only: Any = None,
) -> Model:
    """Train a model that scores pairs of questions.

    Progress goes to the logger named `competition`.

    Args:
        pairs: Labelled pairs: a DataFrame, an Arrow table, records or a file. With a `group` among
            the `columns`, the rows are questions in groups that mean the same.
        preset: How much work to do: "quick", "cpu", "overnight" or "gpu". By default "gpu" with
            CUDA, and else "cpu".
        config: Settings that override the preset, as a dict or a TOML file.
        vectors: A file of word vectors, a gensim-data name, or "train". By default GloVe's.
        seed: Seeds the models. The folds have their own setting, `fold_seed`.
        models: The base models to train, such as `["gru", "attention", "ngram"]`.
        columns: Unusual column names, such as `{"question1": "ticket", "label": "same"}`.
        encoding: The encoding of text files.
        device: Where networks run: "auto", "cpu", "cuda" or "mps".
        threads: How many cores to use. By default all, or `OMP_NUM_THREADS`.
        cache: A folder that keeps finished stages. Without one, nothing is left on disk.
        train_only: Tables or files of pairs that the base models learn from, and that are never
            validated. Each needs a `parent` column.

    Example:
        >>> model = train(pd.read_csv("pairs.csv"), preset="quick")
        >>> model.predict([("Why is the sky blue?", "What makes the sky blue?")])
    """
    arguments: dict[str, Any] = locals() | {"train": pairs, "cache": cache and Path(cache)}
    del arguments["pairs"]
    if pairs is None:
        raise InputError("train takes a table or a file of labelled pairs.")
    with open_run(Options(**arguments)) as (inputs, compute):
        return run_stages(inputs, compute).model(device)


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
            self.submission = pd.DataFrame({"id": ids, "probability": made.probabilities})
            self.submission.columns = pd.Index(outcome.inputs.submission_header)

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
        test = pa.concat_tables(test_matrix(made.columns)).to_pandas() if made else None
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
    trust_extra: bool = False,
    train_only: Any = None,
    test_prior: str | float = "auto",
    rows: int | None = None,
    out: File | None = None,
    name: str | None = None,
) -> RunResult:
    """Run the whole pipeline, from labelled pairs to a submission.

    Args:
        train: Labelled pairs, as a table or a file.
        test: The pairs to score. Without them, the run ends at the text stack.
        preset: How much work to do: "quick", "cpu", "overnight" or "gpu".
        config: Settings that override the preset, as a dict or a TOML file.
        vectors: A file of word vectors, a gensim-data name, or "train". By default GloVe's.
        seed: Seeds the models.
        models: The base models to train, such as `["gru", "attention", "ngram"]`.
        columns: Unusual column names, such as `{"question1": "ticket", "label": "same"}`.
        encoding: The encoding of text files.
        device: Where networks run: "auto", "cpu", "cuda" or "mps".
        threads: How many cores to use. By default all, or `OMP_NUM_THREADS`.
        cache: A folder that keeps finished stages for later calls.
        extra: Your own columns for the final stack: a training and a test table, joined by id, or
            a list of such tuples.
        trust_extra: Go on even if those tables look broken.
        train_only: Tables or files of pairs that the base models learn from, and that are never
            validated. Each needs a `parent` column.
        rows: Train on a connected sample of this many pairs.
        test_prior: The test pairs' rate of duplicates, "none", or "auto", which knows Kaggle's.
        out: A folder to write the submission, the report and the other outputs to.
        name: The run's name in the history/ of `out`. A named run keeps its model.

    Returns:
        The `submission`, `scores`, `model`, `importance`, `out_of_fold` and `mistakes`.

    Example:
        >>> result = run("train.csv", "test.csv", preset="quick", cache=".cache")
        >>> result.submission.to_csv("submission.csv", index=False)
    """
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
        return RunResult(run_stages(inputs, compute), device, scratch)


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
    trust_extra: bool = False,
    train_only: Any = None,
    rows: int | None = None,
    out: File = DEFAULT_OUT,
) -> pd.DataFrame:
    """Search one model's settings with Optuna, and write the study and `best.toml` in `out`.

    Args:
        train: Labelled pairs, as a table or a file.
        test: The test pairs, which only the final stack needs.
        model: A base model, "lightgbm" or "xgboost".
        trials: How many trials to add to the study.
        stack: Which stack's booster: "final" or "text". By default "final", with test pairs.
        timeout: The seconds that the search may take.
        storage: A PostgreSQL URL, in place of `study.db` in `out`.
        preset: How much work to do: "quick", "cpu", "overnight" or "gpu".
        config: Settings that override the preset, as a dict or a TOML file.
        vectors: A file of word vectors, a gensim-data name, or "train". By default GloVe's.
        seed: Seeds the models.
        models: The base models to train, such as `["gru", "attention", "ngram"]`.
        columns: Unusual column names, such as `{"question1": "ticket", "label": "same"}`.
        encoding: The encoding of text files.
        device: Where networks run: "auto", "cpu", "cuda" or "mps".
        threads: How many cores to use. By default all, or `OMP_NUM_THREADS`.
        cache: A folder that keeps finished stages for later calls.
        extra: Your own columns for the final stack: a training and a test table, joined by id, or
            a list of such tuples.
        trust_extra: Go on even if those tables look broken.
        train_only: Tables or files of pairs that the base models learn from, and that are never
            validated. Each needs a `parent` column.
        rows: Train on a connected sample of this many pairs.
        out: The folder to write to.

    Returns:
        The study's trials, best first. The table's `attrs` hold the `verdict`, the `gain` with its
        `error`, whether it `is_clear`, and the path of the `config`.

    Example:
        >>> trials = tune("train.csv", model="lightgbm", trials=8, preset="quick", cache=".cache")
        >>> run("train.csv", preset="quick", config=trials.attrs["config"], cache=".cache")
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
    """Return the hand-crafted text features of every pair, with no training.

    Args:
        pairs: Tuples of two texts, or a table.
        vectors: A file of word vectors, a gensim-data name, or "train". By default GloVe's.
        train: The pairs to take word frequencies from. By default `pairs` themselves.
        columns: Unusual column names, such as `{"question1": "ticket"}`.
        seed: Seeds any word vectors that are trained.

    Example:
        >>> pair_features(pd.read_csv("pairs.csv"))[["words_jaccard", "overlap_score"]]
    """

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

"""The training pairs as arrays: their corpus, lexicon, labels and folds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.cleaning.preparation import Preparation, RuleResults
from competition.columns.source import model_pairs
from competition.features.arrays import Array
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.interface import TokenisedPairs
from competition.reading.groups import DrawnPairs
from competition.reading.pairs import PairTable
from competition.reading.train_only import TrainOnly
from competition.runtime.compute import Compute
from competition.training.added_rows import barred_rows, require_usable_rows
from competition.training.folds import training_folds
from competition.training.lexicon import learn_lexicon
from competition.training.recipe import Recipe


class TrainOnlyRows(NamedTuple):
    """Only the base models see these. They are read with the lexicon of the other pairs."""

    pairs: TokenisedPairs  # the dataset's, and then these
    labels: Array
    barred: Array  # [fold, row]: a fit that holds out this fold must not learn from this row


@dataclass(frozen=True)
class Dataset:
    """The first `labelled_count` rows are the user's. The rest are made-up easy pairs."""

    corpus: Corpus
    lexicon: Lexicon
    pairs: TokenisedPairs
    labels: Array
    folds: Array
    labelled_count: int
    vectors_origin: str
    preparation: Preparation
    rule_results: RuleResults  # of the user's pairs
    train_only: TrainOnlyRows | None


def build_dataset(
    train: PairTable, train_only: TrainOnly | None, recipe: Recipe, compute: Compute
) -> Dataset:
    folds = training_folds(train, recipe)
    preparation = recipe.preparation.suited_to(train)
    prepared, rule_results = preparation.table(train)
    questions = pa.concat_arrays([prepared.question1, prepared.question2]).unique()
    first, second, easy_labels = easy_pairs(len(questions), len(train), recipe.settings.fold_seed)
    if isinstance(train, DrawnPairs):  # two random questions may well be in one group
        first, second, easy_labels = (one[easy_labels == 1] for one in (first, second, easy_labels))
    corpus = Corpus.of(
        pa.concat_arrays([prepared.question1, questions.take(first)]),
        pa.concat_arrays([prepared.question2, questions.take(second)]),
    )
    lexicon, vectors_origin = learn_lexicon(corpus, recipe, compute)
    easy_folds = np.arange(len(first)) % recipe.settings.folds
    added = None
    if train_only:
        more = preparation.table(train_only.pairs)[0]
        every = Corpus.of(
            pa.concat_arrays([corpus.texts.take(corpus.first), more.question1]),
            pa.concat_arrays([corpus.texts.take(corpus.second), more.question2]),
        )
        barred = barred_rows(train_only, train, folds, recipe)
        require_usable_rows(barred, recipe)
        added = TrainOnlyRows(model_pairs(every, lexicon), more.labels, barred)
    return Dataset(
        corpus=corpus,
        lexicon=lexicon,
        pairs=model_pairs(corpus, lexicon),
        labels=np.append(train.labels, easy_labels),
        folds=np.append(folds, easy_folds).astype(np.int8),
        labelled_count=len(train),
        vectors_origin=vectors_origin,
        preparation=preparation,
        rule_results=rule_results,
        train_only=added,
    )


def easy_pairs(questions: int, pairs: int, seed: int) -> tuple[Array, Array, Array]:
    """Return first, second and label: questions beside themselves, and beside random others.

    Labelled sets hold only look-alikes, so a stack would never meet such pairs otherwise.
    """
    rng = np.random.default_rng(seed)
    count = min(max(pairs // 100, 100), pairs // 4)
    first = rng.integers(questions, size=3 * count)
    second = np.concatenate([first[:count], rng.integers(questions, size=2 * count)])
    return first, second, (first == second).astype(np.int8)

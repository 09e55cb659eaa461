"""The training pairs as arrays: corpus, lexicon, folds and text features."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from competition.features import text
from competition.features.arrays import Array, Columns
from competition.features.bags import forget_views
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.evaluation.folds import grouped_folds, stratified_folds
from competition.models.interface import Pairs
from competition.models.stacking.easy_pairs import easy_pairs
from competition.reading.pairs import PairTable
from competition.runtime.cache import Cache
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest
from competition.runtime.terminal import inform
from competition.scoring.scorer import model_pairs
from competition.training.drawn_pairs import DrawnPairs
from competition.training.lexicon import learn_lexicon
from competition.training.recipe import Recipe


@dataclass(frozen=True)
class TrainingSet:
    """The first `labelled_count` rows are the user's. The rest are made-up easy pairs."""

    corpus: Corpus
    lexicon: Lexicon
    pairs: Pairs
    labels: Array
    folds: Array
    labelled_count: int
    vectors_origin: str


def training_set(train: PairTable, recipe: Recipe, cache: Cache) -> TrainingSet:
    settings, seed = recipe.settings, recipe.seed
    questions = pa.concat_arrays([train.question1, train.question2]).unique()
    first, second, easy_labels = easy_pairs(len(questions), len(train), seed)
    if isinstance(train, DrawnPairs):  # two at random may share a group, and some were drawn
        first, second, easy_labels = (one[easy_labels == 1] for one in (first, second, easy_labels))
    corpus = Corpus.of(
        pa.concat_arrays([train.question1, questions.take(first)]),
        pa.concat_arrays([train.question2, questions.take(second)]),
    )
    lexicon, origin = learn_lexicon(corpus, recipe, cache)

    if isinstance(train, DrawnPairs):
        folds = train.folds
    elif recipe.fold_grouping == "questions":
        inform("Pairs that share a question are kept in one fold.")
        ends = corpus.first[: len(train)], corpus.second[: len(train)]
        folds = grouped_folds(*ends, train.labels, settings.folds, seed)
    else:
        folds = stratified_folds(train.labels, settings.folds, seed)
    folds = np.append(folds, np.arange(len(first)) % settings.folds).astype(np.int8)
    labels = np.append(train.labels, easy_labels)
    pairs = model_pairs(corpus, lexicon)
    return TrainingSet(corpus, lexicon, pairs, labels, folds, len(train), origin)


def training_features(training: TrainingSet, cache: Cache) -> Columns:
    corpus, lexicon = training.corpus, training.lexicon
    code = code_digest(text.__name__)
    key = digest(code, corpus.texts, corpus.first, corpus.second, lexicon.arrays)
    columns = cache.fetch(f"features-{key}", lambda: text.text_features(corpus, lexicon))
    forget_views(corpus)
    return columns

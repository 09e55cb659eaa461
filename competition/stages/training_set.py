"""The training pairs as arrays: corpus, lexicon, folds and text features."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from competition.digests import code_digest, digest
from competition.reading.pairs import PairTable
from competition.run import Run
from competition.scorer import model_pairs
from competition.stages.lexicon import learn_lexicon
from competition.terminal import say
from features.arrays import Array, hash_strings
from features.corpus import Corpus
from features.lexicon import Lexicon
from features.text import text_features
from models.easy_pairs import easy_pairs
from models.folds import grouped_folds, stratified_folds
from models.interface import Pairs

RECURRING_SHARE = 0.01


@dataclass(frozen=True)
class TrainingSet:
    """The first `real` rows are the user's. The rest are easy pairs, for the text stack alone."""

    corpus: Corpus
    lexicon: Lexicon
    pairs: Pairs
    labels: Array
    folds: Array
    real: int
    vectors_origin: str
    fold_grouping: str


def training_set(run: Run) -> TrainingSet:
    train, settings, seed = run.train, run.settings, run.options.seed
    questions = pa.concat_arrays([train.question1, train.question2]).unique()
    first, second, easy_labels = easy_pairs(len(questions), len(train), seed)
    corpus = Corpus(
        pa.concat_arrays([train.question1, questions.take(first)]),
        pa.concat_arrays([train.question2, questions.take(second)]),
    )
    lexicon, origin = learn_lexicon(
        corpus, run.vectors, settings.own_vector_dimensions, seed, run.cache
    )

    grouping = settings.fold_grouping
    if grouping == "auto":
        grouping = (
            "questions" if _recurring_share(questions, run.test) < RECURRING_SHARE else "rows"
        )
    if grouping == "questions":
        say("Pairs that share a question are kept in one fold.")
        ends = corpus.first[: len(train)], corpus.second[: len(train)]
        folds = grouped_folds(*ends, train.labels, settings.folds, seed)
    else:
        folds = stratified_folds(train.labels, settings.folds, seed)
    folds = np.append(folds, np.arange(len(first)) % settings.folds).astype(np.int8)
    labels = np.append(train.labels, easy_labels)
    pairs = model_pairs(corpus, lexicon)
    return TrainingSet(corpus, lexicon, pairs, labels, folds, len(train), origin, grouping)


def training_features(run: Run, training: TrainingSet) -> Array:
    corpus, lexicon = training.corpus, training.lexicon
    key = digest(
        code_digest("features.text"), corpus.texts, corpus.first, corpus.second, lexicon.arrays
    )
    entry = run.cache.fetch(f"features-{key}", lambda: {"matrix": text_features(corpus, lexicon)})
    return entry["matrix"]


def _recurring_share(questions: pa.Array, test: PairTable) -> float:
    tested = np.append(hash_strings(test.question1), hash_strings(test.question2))
    tested.sort()
    hashes = hash_strings(questions)
    return float(np.mean(tested[np.searchsorted(tested, hashes) % len(tested)] == hashes))

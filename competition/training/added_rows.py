"""Keeps each `--train-only` pair from the fits whose held-out labels it would give away."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from competition.errors import InputError
from competition.features.arrays import Array, combine_hashes
from competition.features.bags import smoothed_idf, words
from competition.features.corpus import Corpus
from competition.reading.pairs import PairTable
from competition.reading.train_only import TrainOnly
from competition.runtime.log import inform
from competition.training.folds import question_keys
from competition.training.recipe import Recipe

ROWS_CHECKED = 100  # of each file
# A TF-IDF cosine. A pair with a word or two dropped keeps over 0.9, and many of Kaggle's own test
# pairs reach 0.7 with some training pair.
CLOSE_MATCH = 0.85


def barred_rows(added: TrainOnly, train: PairTable, folds: Array, recipe: Recipe) -> Array:
    """Return [fold, added pair]: would the pair give away a label of that fold?

    It would if the fold holds a parent of it, or a copy of it. A question that its named parents
    lack makes a parent of every pair that holds it. Where each fold has questions of its own, any
    shared question does.
    """
    own, others = (
        question_keys(*map(recipe.preparation.cleaned, (table.question1, table.question2)))
        for table in (added.pairs, train)
    )
    from_a_parent = np.zeros(own.shape, bool)  # [side, added pair]
    if train.folds is not None or recipe.settings.fold_grouping != "questions":
        sides, links = np.nonzero((own[:, None, added.children] == others[:, added.parents]).any(1))
        from_a_parent[sides, added.children[links]] = True
    own_pairs, other_pairs = (combine_hashes(*np.sort(keys, axis=0)) for keys in (own, others))

    def gives_away(held_out: Array) -> Array:
        shares_a_question = (np.isin(own, others[:, held_out]) & ~from_a_parent).any(axis=0)
        return np.asarray(shares_a_question | np.isin(own_pairs, other_pairs[held_out]))

    barred = np.array([gives_away(folds == fold) for fold in range(folds.max() + 1)])
    barred[folds[added.parents], added.children] = True
    return barred


def barred_by_fit(barred: Array, most_fits: int) -> Array:
    """Return [fit, added pair], where fit k holds out the folds k, k + `most_fits` and so on."""
    fits = range(min(most_fits, len(barred)))
    return np.array([barred[fit::most_fits].any(axis=0) for fit in fits])


def require_usable_rows(barred: Array, recipe: Recipe) -> None:
    """Say how many of the added pairs each base model can learn from."""
    most_fits = {model.name: len(barred) for model in recipe.word_models}
    most_fits |= {name: one.folds for name, one in recipe.settings.of_cross_encoders().items()}
    usable = {name: (~barred_by_fit(barred, fits)).sum(axis=1) for name, fits in most_fits.items()}
    if not any(counts.any() for counts in usable.values()):
        raise InputError(
            "--train-only: no fit of a base model can learn from any of these pairs. A fit skips a "
            "labelled pair if it holds out a parent, or a pair that shares a question that the "
            "named parents lack. Name each row's parents, or leave out --train-only."
        )
    for name, counts in usable.items():
        inform(
            f"  {name} can learn from {counts.mean():,.0f} of the {barred.shape[1]:,} added pairs "
            "in an average fit."
        )


def require_true_parents(added: TrainOnly, train: PairTable) -> None:
    """Stop if most of a file's rows closely match a training pair that is not their parent."""
    known = question_keys(train.question1, train.question2)
    for name, rows in added.by_file():
        sample = added.take(np.sort(np.random.default_rng(0).permutation(rows)[:ROWS_CHECKED]))
        cosines = _cosines(sample.pairs, train)
        with_parent = np.zeros(len(sample.pairs))
        np.maximum.at(with_parent, sample.children, cosines[sample.children, sample.parents])
        best = cosines.max(axis=1)
        # A row that names no parent gets its parents from any training question that it holds.
        questions = question_keys(sample.pairs.question1, sample.pairs.question2)
        has_found_parents = ~sample.names_a_parent & np.isin(questions, known).any(axis=0)
        is_wrong = (best > CLOSE_MATCH) & (best > 2 * with_parent) & ~has_found_parents
        if is_wrong.mean() > 0.5:
            row = is_wrong.argmax()
            raise InputError(
                f"{name}: of {len(best)} rows checked, {is_wrong.sum()} closely match a training "
                f"pair that they do not name as a parent. Line {sample.pairs.ids[row]} matches the "
                f"id {train.ids[cosines[row].argmax()]}. Fill `parent` from the training file's id "
                "column, and not from a table's index."
            )


def _cosines(few: PairTable, many: PairTable) -> Array:
    """Return [one of the few, one of the many], by the TF-IDF of both questions' words together."""
    corpus = Corpus.of(
        pa.concat_arrays([few.question1, many.question1]),
        pa.concat_arrays([few.question2, many.question2]),
    )
    bag = words(corpus)
    idf = smoothed_idf(bag.document_counts(), len(corpus.texts)).astype(np.float32)
    shape = len(corpus.texts), len(idf)
    questions = sparse.csr_array((idf[bag.terms], bag.terms, bag.offsets), shape)
    pairs = questions[corpus.first] + questions[corpus.second]
    pairs = sparse.diags_array(1 / np.sqrt((pairs * pairs).sum(axis=1)).clip(min=1e-9)) @ pairs
    return np.asarray(pairs[len(few) :] @ pairs[: len(few)].T.toarray()).T

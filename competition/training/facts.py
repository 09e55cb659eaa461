"""The facts about the data and the machine on which a run's settings depend."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from competition.cleaning.language import is_english
from competition.features.arrays import is_among
from competition.reading.groups import MIN_FOLD_MEMBERS, Grouped
from competition.reading.pairs import PairTable
from competition.serving.origin import are_quoras, question_hashes, seen_hashes

PAIRS_A_QUESTION = 5  # roughly how many pairs are drawn from questions in groups
REUSING_SHARE = 0.01  # of the test pairs


@dataclass(frozen=True)
class Facts:
    """Only the first three follow the sample of `--rows`. The rest describe the whole file."""

    training_pairs: int
    most_folds: int  # that the training data can fill
    own_folds: int | None  # how many the user's fold column has
    file_pairs: int
    questions: int  # distinct ones
    has_groups: bool  # the file holds questions in groups, and not labelled pairs
    is_english: bool
    is_quoras: bool
    is_bundled_sample: bool
    test_pairs: int
    test_reuses_questions: bool  # test pairs often hold a training question
    has_card: bool  # a CUDA GPU; `metrics.json` has this name


def find_facts(
    data: PairTable | Grouped,
    whole: PairTable | Grouped,
    test: PairTable | None,
    has_card: bool = False,
    is_bundled_sample: bool = False,
) -> Facts:
    """`data` is what will be trained on: the `whole` training file, or a sample of it."""
    if isinstance(whole, Grouped):
        questions = whole.questions
        labelled = whole.links
    else:
        questions = pa.concat_arrays([whole.question1, whole.question2]).unique()
        labelled = whole
    own_folds = None if isinstance(data, Grouped) else data.folds
    return Facts(
        training_pairs=_pair_count(data),
        most_folds=_most_folds(data),
        own_folds=None if own_folds is None else len(np.unique(own_folds)),
        file_pairs=_pair_count(whole),
        questions=len(questions),
        has_groups=isinstance(whole, Grouped),
        is_english=is_english(questions),
        is_quoras=labelled is not None and are_quoras(seen_hashes(labelled)),
        is_bundled_sample=is_bundled_sample,
        test_pairs=len(test or ()),
        test_reuses_questions=bool(labelled and test and _reuses_questions(test, labelled)),
        has_card=has_card,
    )


def _pair_count(data: PairTable | Grouped) -> int:
    return len(data) if isinstance(data, PairTable) else PAIRS_A_QUESTION * len(data.questions)


def _most_folds(data: PairTable | Grouped) -> int:
    """Each fold needs a few pairs of both labels, or two groups."""
    if isinstance(data, Grouped):
        sizes = np.bincount(data.groups, minlength=2)
        with_whole_groups = int((sizes > 1).sum()) // 2
        with_spread_groups = int(np.sort(sizes)[-2]) // MIN_FOLD_MEMBERS
        return max(2, with_whole_groups, with_spread_groups)
    rarer_label = int(np.bincount(data.labels, minlength=2).min())
    return max(2, min(len(data) // 4, rarer_label))


def _reuses_questions(test: PairTable, train: PairTable) -> bool:
    is_known = is_among(np.unique(question_hashes(train)), question_hashes(test))
    return bool(is_known.any(axis=0).mean() >= REUSING_SHARE)

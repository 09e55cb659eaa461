"""The models that a user brings to a blend: reading their files, and checking them."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from competition.errors import InputError
from competition.models.evaluation.members import PLAIN, Reference, fitted_in_sample
from competition.models.evaluation.metrics import CLIP
from competition.models.interface import Array, Columns
from competition.reading.extra import columns_by_id
from competition.reading.layout import Reading
from competition.reading.questions import table_source


class Member(NamedTuple):
    name: str
    out_of_fold: Array  # probabilities
    test: Array
    files: tuple[str, ...] = ()  # what to call its two tables, if it is the user's own

    @property
    def logits(self) -> tuple[Array, Array]:
        trained, tested = (one.astype(np.float64).clip(CLIP, 1 - CLIP) for one in self[1:3])
        return logit(trained), logit(tested)


def read_members(
    tables: tuple[Any, Any], number: int, ids: pa.Array, labels: Array, test_ids: pa.Array
) -> list[Member]:
    """Each column of probabilities is a member. A single one may have any name in each table."""
    trained, tested = (table_source(table, Reading()) for table in tables)
    out_of_fold = {
        name: values
        for name, values in columns_by_id(trained, ids.cast(pa.large_string())).items()
        if name != "fold" and not np.array_equal(values, labels)
    }
    test = columns_by_id(tested, test_ids.cast(pa.large_string()))
    is_single = len(out_of_fold) == len(test) == 1
    if not is_single and (not out_of_fold or out_of_fold.keys() != test.keys()):
        raise InputError(
            f"--extra: each file needs one column of probabilities beside its id, or both the same "
            f"columns. Apart from the labels, {trained} has {list(out_of_fold)}, and {tested} has "
            f"{list(test)}."
        )
    _require_probabilities(out_of_fold, trained)
    _require_probabilities(test, tested)

    title = Path(tables[0]).name if isinstance(tables[0], str | PathLike) else f"extra {number}"
    files = tuple(
        str(table) if isinstance(table, str | PathLike) else f"The {role} table of {title}"
        for table, role in zip(tables, ("out-of-fold", "test"), strict=True)
    )
    if is_single:
        (trained_values,), (test_values,) = out_of_fold.values(), test.values()
        return [Member(title, trained_values, test_values, files)]
    return [
        Member(f"{title}: {name}", values, test[name], tuple(f"{one} ({name})" for one in files))
        for name, values in out_of_fold.items()
    ]


def _require_probabilities(columns: Columns, source: object) -> None:
    for name, values in columns.items():
        if not ((values >= 0) & (values <= 1)).all():
            raise InputError(
                f"{source}: every value of {name!r} must be a probability, from 0 to 1."
            )


def fault(
    member: Member, run: Member, labels: Array, by_text: Reference, shift: float
) -> str | None:
    """Say why a member would spoil a blend with this run, whose prior moves its logits by `shift`.

    The run's last stack is sharper on the test pairs, whose graph has every fold's labels. So its
    text stack shows better whether two files belong together.
    """
    trained_file, test_file = member.files
    if fitted_in_sample({member.name: member.out_of_fold}, labels, run.logits[0]):
        return (
            f"{trained_file} has about half the loss of {run.name} or less, so it was most "
            "likely predicted in sample. Predict each row with a model that never saw it."
        )
    found = by_text.risen_divergence(member.out_of_fold, member.test)
    # A member that is only shifted to the test prior gets a remark.
    if found and by_text.risen_divergence(member.out_of_fold, expit(member.logits[1] - shift)):
        return (
            f"{trained_file} and {test_file} do not belong together: on {found.kind_of_pair}, "
            f"their divergence from our model is {found.trained:.3f} in training and "
            f"{found.tested:.3f} in the test. Usually one file is in the wrong order, only partly "
            "filled, rounded, rescaled, ranked or for the other class."
        )
    return None


def remark(member: Member, reference: Reference, shift: float) -> str | None:
    """Say why a member is of no use, or if the run's prior correction would apply twice."""
    trained_file, test_file = member.files
    with_labels = reference.follows_labels(member.out_of_fold)
    if with_labels < -PLAIN:
        return (
            f"{member.name} runs the other way: it is high for pairs that differ. Give the "
            "probability of a duplicate, which is column 1 of predict_proba."
        )
    if with_labels < PLAIN and reference.follows_on_test(member.test):
        return (
            f"{trained_file} says nothing about the labels, though its test file looks sound, so "
            "its values may not match its ids. Were they saved in the order of the folds?"
        )
    if reference.already_shifted(member.out_of_fold, member.test, shift):
        return (
            f"{test_file} looks already shifted to the test prior, so it would be shifted twice. "
            "Give its probabilities from before that correction."
        )
    return None

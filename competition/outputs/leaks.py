"""Says why a run's cross-validated loss should not be trusted."""

from typing import Any, NamedTuple

MANY_SPLIT_COPIES = 0.002  # of the training pairs
MANY_TEST_PAIRS = 0.01  # of a train-only file's rows with no parent


class Leaks(NamedTuple):
    training_pairs: int
    split_copies: int  # pairs whose copies lie in several of the user's own folds
    starter_on_quora: bool
    pseudo_labelled: float  # the highest fraction of test pairs among a file's rows with no parent
    in_sample: list[str] = []  # the user's columns

    @classmethod
    def recorded_in(cls, metrics: dict[str, Any]) -> "Leaks":
        """Runs of earlier releases recorded only some of these."""
        return cls(
            metrics["inputs"]["train"]["rows"],
            metrics.get("parted_copies", 0),
            metrics.get("facts", {}).get("is_quoras", False) and metrics["settings"]["starter"],
            metrics.get("pseudo_labelled", 0.0),
            metrics.get("likely_leaks", []),
        )


def leak_warnings(leaks: Leaks, run: str) -> list[str]:
    """A run with any of these is *flagged*, and gets no rank and no verdict."""
    found = []
    if leaks.in_sample:
        found.append(
            f"Likely leak in {', '.join(leaks.in_sample)}: it seems to have seen the training "
            f"labels, so do not trust the cross-validated loss of {run}. Make the column out of "
            "fold, on the `fold` column of oof.parquet."
        )
    if leaks.split_copies > max(1, MANY_SPLIT_COPIES * leaks.training_pairs):
        found.append(
            f"Likely leak in {run}: its custom folds put copies of {leaks.split_copies:,} pairs in "
            "different folds."
        )
    if leaks.starter_on_quora:
        found.append(f"Likely leak in {run}: the starter has seen the labels of Quora's pairs.")
    if leaks.pseudo_labelled > MANY_TEST_PAIRS:
        found.append(
            f"The cross-validated loss of {run} is optimistic: {leaks.pseudo_labelled:.0%} of a "
            "--train-only file's rows with no parent are test pairs, and pseudo-labels come from a "
            "model that saw every fold. Judge it on labelled pairs that neither model has seen."
        )
    return found

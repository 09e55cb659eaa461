"""Where a run goes wrong: its worst mistakes, and its loss on each slice of the pairs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability, row_losses
from competition.models.stacking import prior
from competition.outputs.audit import ids_of, with_culprits_first
from competition.outputs.outcome import Outcome

# This many mistakes are listed for each label.
MISTAKES_KEPT = 250
# A label is doubted if the model gives the other one at least this probability, out of fold.
DOUBTING_PROBABILITY = 0.9
DOUBTED, MISTAKE = "doubted label", "model's mistake"
STRATA = ["Alone", "No common neighbour", "Clique of 3", "Larger clique"]


def ranked_mistakes(outcome: Outcome) -> pd.DataFrame:
    """Return every contradiction, and then the last stack's worst mistakes of each label.

    Each has its `row`, its `reason`, and the `others` that it contradicts.
    """
    labels = outcome.inputs.train.labels
    logits = outcome.last_stack.out_of_fold
    losses = row_losses(labels, logits)
    contradicting = with_culprits_first(outcome.contradictions, losses)
    worst = np.argsort(-losses, kind="stable")
    wrong = worst[((logits > 0) != labels)[worst] & ~np.isin(worst, contradicting["row"])]
    wrong = wrong[pd.Series(wrong).groupby(labels[wrong]).cumcount().to_numpy() < MISTAKES_KEPT]
    is_doubted = np.abs(logits[wrong]) >= logit(DOUBTING_PROBABILITY)
    mistaken = pd.DataFrame(
        {
            "row": wrong,
            "reason": np.where(is_doubted, DOUBTED, MISTAKE),
            "others": pd.Series([wrong[:0]] * len(wrong), dtype=object),
        }
    )
    return pd.concat([contradicting, mistaken], ignore_index=True)


def mistakes(outcome: Outcome) -> pd.DataFrame:
    """The content of `mistakes.csv`."""
    ranked = ranked_mistakes(outcome)
    rows = ranked["row"].to_numpy()
    pairs = outcome.inputs.train.take(rows)
    texts = {"id": pairs.ids, "question1": pairs.question1, "question2": pairs.question2}
    return pd.DataFrame(
        {name: column.to_pylist() for name, column in texts.items()}
        | {"is_duplicate": pairs.labels}
        | {name: probability(logits[rows]) for name, logits in outcome.out_of_fold.items()}
        | {"reason": ranked["reason"].tolist()}
        | {"contradicts": ids_of(ranked["others"], outcome.inputs.train)}
    )


def slices(outcome: Outcome) -> pd.DataFrame:
    """Return each training pair's slice, with a column for each way of slicing."""
    labels = outcome.inputs.train.labels
    data = outcome.last_stack.data
    columns = {name: values[: len(labels)] for name, values in data.columns().items()}
    slicings = {
        "Words in the longer question": _in_ranges(columns["words_max"], [10, 20, 40]),
        "Jaccard similarity of the words": _in_ranges(columns["words_jaccard"], [0.25, 0.5, 0.75]),
        "Questions seen in other folds": _named(_seen(outcome), ["Neither", "One", "Both"]),
    }
    if "clique" in columns:
        strata = prior.strata(columns["clique"], columns["component_size"])
        slicings["Graph stratum"] = _named(strata, STRATA)
    return pd.DataFrame(slicings)


def loss_by_slice(outcome: Outcome) -> dict[str, pd.DataFrame]:
    """For each way of slicing: each slice's pairs, rate of duplicates and stacks' losses."""
    labels = outcome.inputs.train.labels
    losses = {name: row_losses(labels, one.out_of_fold) for name, one in outcome.stacks.items()}
    rows = pd.DataFrame({"duplicates": labels} | losses)
    return {
        str(title): rows.groupby(names, observed=True).mean().assign(pairs=names.value_counts())
        for title, names in slices(outcome).items()
    }


def _in_ranges(values: Array, edges: list[float]) -> Any:
    names = [f"{low} to under {high}" for low, high in zip([0, *edges], edges, strict=False)]
    return _named(np.searchsorted(edges, values, "right"), [*names, f"{edges[-1]} or more"])


def _named(numbers: Array, names: list[str]) -> Any:
    return pd.Categorical.from_codes(numbers, pd.Index(names))


def _seen(outcome: Outcome) -> Array:
    folds = outcome.text.folds
    corpus = outcome.text.first_level.dataset.corpus
    ends = np.array([corpus.first, corpus.second])[:, : len(folds)]
    held = np.zeros((len(corpus.texts), folds.max() + 1), bool)
    held[ends, folds] = True
    return np.asarray((held.sum(axis=1) > 1)[ends].sum(axis=0))

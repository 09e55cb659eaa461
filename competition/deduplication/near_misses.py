"""Shows what was nearly merged, and what kept it apart. So no rule can hide a duplicate."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel

from competition.deduplication.judge import Judge
from competition.deduplication.links import ScoredLinks
from competition.deduplication.pair_scores import PairScores
from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability
from competition.runtime.log import inform

NEAR = 0.7  # closeness
TYPO_EDITS, TYPO_LEAST_LENGTH = 2, 12
COMPARED_CHARACTERS = 1000
CAUSES = {
    "model": "the model",
    "answer": "your answers",
    "same": "a --same column",
    "details": "a number, a sign or an identifier",
    "length": "their length",
    "language": "not looking English",
}


def nearest_misses(scores: PairScores, first: Array, second: Array, owners: Array) -> Array:
    """Among these pairs of texts, return the place of each owner's nearest, if that is near."""
    starts = pc.utf8_lower(pc.utf8_slice_codeunits(scores.texts, 0, COMPARED_CHARACTERS))
    texts = starts.to_numpy(zero_copy_only=False)
    if scores.dense:
        nearness = scores.closeness(first, second)
    else:  # with no encoder, go by the fraction of characters in common
        nearness = process.cpdist(texts[first], texts[second], scorer=Indel.normalized_similarity)
    # An encoder can put a misspelt word far from the right one.
    edits = process.cpdist(
        texts[first], texts[second], scorer=OSA.distance, score_cutoff=TYPO_EDITS
    )
    is_typo = (edits <= TYPO_EDITS) & (
        pc.utf8_length(starts).to_numpy()[first] >= TYPO_LEAST_LENGTH
    )
    near = np.flatnonzero(is_typo | (nearness >= NEAR))
    near = near[np.argsort(-(nearness + is_typo)[near].round(5), kind="stable")]
    return np.asarray(near[np.unique(owners[near], return_index=True)[1]])


def causes(scores: PairScores, first: Array, second: Array, is_answered: Array) -> Array:
    """Say what separated each pair. `is_answered` marks those that a 0 stands between."""
    found = scores.rules(first, second).astype(object)
    found[(found == "") & scores.details_differ(first, second)] = "details"
    found[found == ""] = "model"
    found[scores.partitions[first] != scores.partitions[second]] = "same"
    found[is_answered] = "answer"
    return found


def explained(scores: PairScores, judge: Judge, first: Array, second: Array) -> pd.DataFrame:
    """Return each pair's `probability` and `merge_score`, and what stopped it if no rule did.

    A pair needs both figures to reach the threshold. Then its two groups need that on average.
    """
    logits = scores.shown(first, second)
    links = ScoredLinks(
        first, second, logits, scores.closeness(first, second), np.zeros(len(first), bool)
    )
    merge_logits = links.scores(judge.weights)
    stopped_by = np.select(
        [
            logits < judge.threshold_logit,
            merge_logits < judge.threshold_logit,
            ~judge.merges(links),
        ],
        ["probability", "merge_score", "learned"],
        "grouping",
    )
    figures = {"probability": probability(logits), "merge_score": probability(merge_logits)}
    return pd.DataFrame(figures | {"stopped_by": stopped_by})


def log_counts(apart_by: pd.Series, is_reviewed: bool) -> None:
    counts = apart_by[apart_by != ""].value_counts()
    if len(counts):
        listed = "; ".join(f"{count:,} by {CAUSES[str(cause)]}" for cause, count in counts.items())
        advice = "" if is_reviewed else " --review lets you decide such pairs."
        inform(
            f"{counts.sum():,} kept row(s) have a near miss, in the column `similar`. They were "
            f"kept apart: {listed}.{advice}"
        )

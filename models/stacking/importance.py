"""Which of a stack's inputs matter, on rows that it was not trained on."""

import numpy as np

from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array
from competition.models.stacking.boosters import Rows
from competition.models.stacking.stack import Stack

SHAP_ROWS = 200  # TreeSHAP takes milliseconds a row
PERMUTED_ROWS = 4000


def importance(stack: Stack, held_out: Rows, family_of_input: Array, seed: int) -> dict[str, Array]:
    """Return `gain` and `shap` for each input, and `family_shap` and `permuted` for each family.

    Families are numbered from 0. `permuted` is the rise in log loss when a family's columns
    are shuffled together, which correlated inputs within it cannot hide.
    """
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(held_out.labels))[:PERMUTED_ROWS]
    inputs, labels = held_out.inputs[chosen], held_out.labels[chosen]
    shap = stack.shap(inputs[:SHAP_ROWS])[:, :-1]
    members = family_of_input == np.arange(family_of_input.max() + 1)[:, None]  # [family, input]
    losses = [
        log_loss(labels, stack.logits(np.where(member, rng.permutation(inputs), inputs)))
        for member in members
    ]
    return {
        "gain": stack.gain(),
        "shap": np.abs(shap).mean(axis=0),
        "family_shap": np.abs(shap @ members.T).mean(axis=0),
        "permuted": np.array(losses) - log_loss(labels, stack.logits(inputs)),
    }

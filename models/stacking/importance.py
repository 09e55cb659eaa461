"""Which of a stack's inputs matter, on rows that it was not trained on."""

import numpy as np

from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array
from competition.models.stacking.boosters import Rows
from competition.models.stacking.stack import Stack

SHAP_ROWS = 200  # TreeSHAP takes milliseconds a row
PERMUTED_ROWS = 4000


def importance(stack: Stack, held_out: Rows, family_of_input: Array, seed: int) -> dict[str, Array]:
    """Return each input's `gain`, each family's `permuted` figure, and some rows' SHAP values.

    Families are numbered from 0. `permuted` is the rise in log loss when a family's columns
    are shuffled together, which correlated inputs within it cannot hide. The explained `rows` have
    their `values`, and `effects` that add up from their `base` to their logits.
    """
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(held_out.labels))[:PERMUTED_ROWS]
    inputs, labels = held_out.inputs[chosen], held_out.labels[chosen]
    shap = stack.shap(inputs[:SHAP_ROWS])
    members = family_of_input == np.arange(family_of_input.max() + 1)[:, None]  # [family, input]
    losses = [
        log_loss(labels, stack.logits(np.where(member, rng.permutation(inputs), inputs)))
        for member in members
    ]
    return {
        "gain": stack.gain(),
        "rows": chosen[:SHAP_ROWS],
        "values": inputs[:SHAP_ROWS],
        "effects": np.array(shap[:, :-1], np.float32),
        "base": np.array(shap[:, -1], np.float32),
        "permuted": np.array(losses) - log_loss(labels, stack.logits(inputs)),
    }

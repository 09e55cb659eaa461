"""Made-up easy pairs. Labelled sets hold only look-alikes, so a stack would never meet these."""

import numpy as np

from competition.models.interface import Array


def easy_pairs(questions: int, pairs: int, seed: int) -> tuple[Array, Array, Array]:
    """Return first, second and label: questions beside themselves, and beside random others."""
    rng = np.random.default_rng(seed)
    count = min(max(pairs // 100, 100), pairs // 4)
    first = rng.integers(questions, size=3 * count)
    second = np.concatenate([first[:count], rng.integers(questions, size=2 * count)])
    return first, second, (first == second).astype(np.int8)

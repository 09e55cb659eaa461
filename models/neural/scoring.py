"""Scoring with the weights that training returns."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from competition.models.interface import Array, Pairs, Scorer, Weights
from competition.models.neural import hardware
from competition.models.neural.batches import Batcher
from competition.models.neural.isolation import building
from competition.models.neural.products import speed_up
from competition.models.neural.training import Builder, Network, TrainingSettings

TRAINING_BATCHES_A_CARD_SCORES = 32
LARGEST_CARD_BATCH = 2048

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


def restore(
    build: Callable[[Any, Tensor], AnyNetwork],
    settings: TrainingSettings,
    fits: list[Weights],
    vectors: Array,
    device: str,
) -> list[AnyNetwork]:
    shared_vectors = hardware.shared(vectors, device)
    with building():
        networks = [build(settings, shared_vectors) for _ in fits]
        for network, weights in zip(networks, fits, strict=True):
            state = {key: _like(one, weights[key]) for key, one in network.state_dict().items()}
            network.load_state_dict(state, assign=True)
            speed_up(network)
        return [network.to(device).eval() for network in networks]


def _like(initial: Tensor, stored: Array) -> Tensor:
    """Only a large, frozen table is held in float16. It is used as it is stored, with no copy."""
    if initial.dtype == torch.float16:
        return hardware.shared(stored, "cpu")
    return torch.tensor(stored, dtype=initial.dtype)


def scorer(
    build: Builder,
    settings: TrainingSettings,
    fits: list[Weights],
    vectors: Array,
    device: str,
    half_on_cpu: bool = False,
) -> Scorer:
    with hardware.explain_memory():
        networks = restore(build, settings, fits, vectors, device)
    # On a CPU, full precision keeps a score independent of its batch, and small batches stay in
    # the cache. A card is only busy with large ones.
    in_half = settings.mixed_precision and (half_on_cpu or device != "cpu")
    card_batch_size = min(TRAINING_BATCHES_A_CARD_SCORES * settings.batch_size, LARGEST_CARD_BATCH)
    batch_size = networks[0].cpu_batch_size if device == "cpu" else card_batch_size
    joins_questions = networks[0].joins_questions

    # Autocast keeps its 16-bit copy of a weight between batches only if the weight requires a
    # gradient, and never in inference mode.
    for network in networks:
        network.requires_grad_()

    @torch.no_grad()
    def score(pairs: Pairs) -> Array:
        with hardware.explain_memory():
            batcher = Batcher(pairs, settings.max_tokens, device)
            (logits,) = hardware.with_half_precision(lambda: [run(batcher)], device, in_half)
            return logits.cpu().numpy()

    def run(batcher: Batcher) -> Tensor:
        logits = torch.empty(len(networks), len(batcher), dtype=torch.float32, device=device)
        size = 2 * batch_size if batcher.by_word and not joins_questions else batch_size
        for rows, widths in batcher.plan(size, by_total=joins_questions):
            batch = batcher.gather(rows, widths)
            logits[:, rows] = torch.stack([network(batch) for network in networks]).float()
        return logits

    return score

"""Scoring with the weights that training returns."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from competition.models.interface import Array, Scorer, TokenisedPairs, Weights
from competition.models.neural import hardware
from competition.models.neural.isolation import building
from competition.models.neural.memory import explain_memory
from competition.models.neural.network import Builder, Network, TrainingSettings, logits_of
from competition.models.neural.products import speed_up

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
    with explain_memory():
        networks = restore(build, settings, fits, vectors, device)
    # On a CPU, full precision keeps a score independent of its batch.
    in_half = settings.mixed_precision and (half_on_cpu or device != "cpu")

    # Autocast keeps its 16-bit copy of a weight between batches only if the weight requires a
    # gradient, and never in inference mode. A GPU casts quickly, and has less memory to spare.
    for network in networks:
        network.requires_grad_(device == "cpu")

    @torch.no_grad()
    def score(pairs: TokenisedPairs) -> Array:
        with explain_memory():
            (logits,) = hardware.with_half_precision(
                lambda: [logits_of(networks, pairs, settings.max_tokens, device)], device, in_half
            )
            return logits.cpu().numpy()

    return score

"""Scoring with the weights that training returns."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from competition.models.interface import Array, Pairs, Scorer, Weights
from competition.models.neural import hardware
from competition.models.neural.batches import Batcher
from competition.models.neural.isolation import building
from competition.models.neural.training import Builder, Network, TrainingSettings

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
        networks = [build(settings, shared_vectors).to(device).eval() for _ in fits]
    for network, weights in zip(networks, fits, strict=True):
        network.load_state_dict({key: torch.tensor(weights[key]) for key in network.state_dict()})
    return networks


def scorer(
    build: Builder, settings: TrainingSettings, fits: list[Weights], vectors: Array, device: str
) -> Scorer:
    with hardware.explain_memory():
        networks = restore(build, settings, fits, vectors, device)
    # On a CPU, full precision keeps a score independent of its batch, and small batches stay in
    # the cache.
    half = hardware.half_type(device) if settings.mixed_precision and device != "cpu" else None
    batch_size = networks[0].cpu_batch_size if device == "cpu" else 4 * settings.batch_size

    @torch.inference_mode()
    def score(pairs: Pairs) -> Array:
        with hardware.explain_memory():
            batcher = Batcher(pairs, settings.max_tokens, device)
            logits = run(batcher, half)
            if half and not logits.isfinite().all():  # float16 overflows at 65,504
                logits = run(batcher, None)
            return logits.cpu().numpy()

    def run(batcher: Batcher, precision: torch.dtype | None) -> Tensor:
        logits = torch.empty(len(networks), len(batcher), dtype=torch.float32, device=device)
        with torch.autocast(device, precision, enabled=precision is not None):
            for rows, widths in batcher.plan(2 * batch_size if batcher.by_word else batch_size):
                batch = batcher.gather(rows, widths)
                logits[:, rows] = torch.stack([network(batch) for network in networks]).float()
        return logits

    return score

"""The one training loop, and scoring with what it returns."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from competition.models.interface import (
    Array,
    Context,
    Fitted,
    ModelError,
    Pairs,
    Scorer,
    StrictSettings,
    Weights,
)
from competition.models.neural.batches import Batcher
from competition.models.neural.optimiser import Muon

# PyTorch and oneDNN each keep 1,024 compiled bfloat16 kernels by default. With batches of many
# shapes, those take gigabytes and save no time.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

CURVE_POINTS = 40
WARM_UP = 0.1


class TrainingSettings(StrictSettings):
    max_tokens: int = Field(40, ge=1, le=250)
    epochs: PositiveInt = 4
    batch_size: PositiveInt = 512
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 0.1
    l2: NonNegativeFloat = 0.0
    mixed_precision: bool = True


class Network(nn.Module):
    """Maps a `Batch` to one logit for each pair, the same in either order of the questions."""

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


# Makes a network from its settings and the word vectors.
Builder = Callable[[Any, Tensor], Network]
AnyNetwork = TypeVar("AnyNetwork", bound=Network)


def train(
    build: Builder,
    settings: TrainingSettings,
    pairs: Pairs,
    labels: Array,
    context: Context,
    pad_fully: bool = False,
) -> Fitted:
    """Train for a fixed number of steps. Nothing stops early, so no held-out label can leak."""
    device = context.device
    rng = np.random.default_rng(context.seed)
    with _explain_memory(), seeded(context.seed, device):
        network = build(settings, torch.tensor(context.vectors)).to(device).train()
        batcher = Batcher(pairs, settings.max_tokens, device, pad_fully)
        targets = torch.tensor(labels, dtype=torch.float32, device=device)
        plan = [b for _ in range(settings.epochs) for b in batcher.plan(settings.batch_size, rng)]
        half = _half_type(device) if settings.mixed_precision else None
        optimisers = _optimisers(network, settings, half)
        # Loss scaling is harmless in bfloat16, and guards any CUDA kernel that uses float16 anyway.
        scaled = half == torch.float16 or (half is not None and device == "cuda")
        scaler = torch.GradScaler(device, enabled=scaled)

        curve, losses = [], []
        for step, (rows, widths) in enumerate(plan, 1):
            with torch.autocast(device, half, enabled=half is not None):
                logits = network(batcher.gather(rows, widths))
            loss = network.loss(logits.float(), targets[rows])
            network.zero_grad()
            scaler.scale(loss).backward()
            rate = settings.learning_rate * _rate_share((step - 0.5) / len(plan))
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate
                scaler.step(optimiser)
            scaler.update()
            # Reading a loss waits for the GPU, so do it seldom.
            losses.append(loss.detach())
            if step * CURVE_POINTS // len(plan) > (step - 1) * CURVE_POINTS // len(plan):
                curve.append(torch.stack(losses).mean().item())
                losses.clear()
                if not np.isfinite(curve[-1]):
                    raise ModelError("training diverged: lower its learning_rate")
                context.on_progress(step / len(plan))
    weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    return Fitted(weights, np.array(curve))


def restore(
    build: Callable[[Any, Tensor], AnyNetwork],
    settings: TrainingSettings,
    fits: list[Weights],
    vectors: Array,
    device: str,
) -> list[AnyNetwork]:
    shared_vectors = torch.tensor(vectors, device=device)
    with seeded(0, "cpu"):
        networks = [build(settings, shared_vectors).to(device).eval() for _ in fits]
    for network, weights in zip(networks, fits, strict=True):
        network.load_state_dict({key: torch.tensor(weights[key]) for key in network.state_dict()})
    return networks


def scorer(
    build: Builder, settings: TrainingSettings, fits: list[Weights], vectors: Array, device: str
) -> Scorer:
    networks = restore(build, settings, fits, vectors, device)
    # On a CPU, full precision keeps a score independent of its batch, and small batches stay in
    # the cache.
    half = _half_type(device) if settings.mixed_precision and device == "cuda" else None
    batch_size = 4 * settings.batch_size if device == "cuda" else 128

    @torch.inference_mode()
    def score(pairs: Pairs) -> Array:
        with _explain_memory(), torch.autocast(device, half, enabled=half is not None):
            batcher = Batcher(pairs, settings.max_tokens, device)
            logits = torch.empty(len(networks), len(pairs), device=device)
            for rows, widths in batcher.plan(batch_size):
                batch = batcher.gather(rows, widths)
                logits[:, rows] = torch.stack([network(batch) for network in networks]).float()
        return logits.cpu().numpy()

    return score


def _rate_share(progress: float) -> float:
    """One cycle: up in a straight line, then down to zero."""
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def _optimisers(
    network: Network, settings: TrainingSettings, half: torch.dtype | None
) -> list[torch.optim.Optimizer]:
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        hidden = parameter.dim() == 2 and min(parameter.shape) > 1 and "embedding" not in name
        (matrices if hidden and settings.optimiser == "muon" else others).append(parameter)
    # The GRU paper's penalty, l2 * |weights|^2, goes through Adam and replaces its decay.
    adam = torch.optim.Adam(
        others,
        betas=(0.9, 0.99),
        weight_decay=2 * settings.l2 or settings.weight_decay,
        decoupled_weight_decay=not settings.l2,
        fused=True,
    )
    if not matrices:
        return [adam]
    dtype = torch.bfloat16 if half == torch.bfloat16 else torch.float32
    return [adam, Muon(matrices, settings.learning_rate, settings.weight_decay, dtype)]


def _half_type(device: str) -> torch.dtype | None:
    """The 16-bit type that this device computes natively, if any."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def _explain_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ModelError("the device ran out of memory: lower its batch_size") from error


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed PyTorch for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng([0] * (device == "cuda")):
        torch.manual_seed(seed)
        yield

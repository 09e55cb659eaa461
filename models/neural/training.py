"""The one training loop."""

import io
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor, nn

from competition.models.interface import (
    Array,
    Checkpoint,
    Context,
    Fitted,
    ModelError,
    TokenisedPairs,
)
from competition.models.neural import hardware
from competition.models.neural.batches import Batcher, Selection
from competition.models.neural.isolation import OwnDropout, building, seeded_generator
from competition.models.neural.memory import TokenBudget, explain_memory
from competition.models.neural.network import Builder, Network, TrainingSettings, logits_of
from competition.models.neural.optimiser import Muon

CURVE_POINTS = 40
WARM_UP = 0.1
CHECKPOINT_SECONDS = 180
OVERFLOWS_IN_A_ROW = 20  # the loss scaler skips such steps, so fewer are no divergence


def train(
    build: Builder,
    settings: TrainingSettings,
    pairs: TokenisedPairs,
    labels: Array,
    context: Context,
) -> Fitted:
    """Train for a fixed number of steps. Nothing stops early, so no held-out label can leak."""
    # The caller may have turned gradients off.
    with (
        context.sole_use_of_device(),
        explain_memory(),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        return _train(build, settings, pairs, labels, context)


def _train(
    build: Builder,
    settings: TrainingSettings,
    pairs: TokenisedPairs,
    labels: Array,
    context: Context,
) -> Fitted:
    device = context.device
    checkpoint = context.checkpoint

    # Build the network. The seed decides its initial weights and its dropout.
    generator = seeded_generator(context.seed)
    with building(generator):
        network = build(settings, hardware.shared(context.vectors, device))
    network.to(device).train()
    if device != "cpu":
        generator = seeded_generator(context.seed, device)
    dropout = OwnDropout(generator)

    # Move the pairs to the device, and plan the batches of every epoch.
    batcher = Batcher(pairs, settings.max_tokens, device, network.joins_questions)
    targets = torch.tensor(labels, dtype=torch.float32, device=device)
    rng = np.random.default_rng(context.seed)
    plan = [
        batch
        for _ in range(settings.epochs)
        for batch in batcher.shuffled(settings.batch_size, rng)
    ]
    tokens = network.cpu_training_tokens if device == "cpu" else network.gpu_training_tokens
    budget = TokenBudget(tokens)

    # Set up the optimisers and mixed precision. Small gradients vanish in float16 unless the loss
    # is scaled up.
    half = hardware.half_type(device) if settings.mixed_precision else None
    optimisers = _optimisers(network, settings, half)
    scaled = half == torch.float16
    scaler = torch.GradScaler(device, enabled=scaled)

    # Resume from the checkpoint, if an earlier run left one.
    losses = torch.zeros(len(plan), dtype=torch.float32, device=device)
    watched_epochs = settings.epochs if context.watched else 0
    held_out = torch.zeros(watched_epochs, dtype=torch.float32, device=device)
    state = _State(network, [scaler, *optimisers], losses, held_out, generator)
    done = state.resume(checkpoint) if checkpoint else 0
    saved_at = time.monotonic()

    def compute_gradients(batch: Selection) -> Tensor:
        """Return the batch's loss. Long texts take several passes, whose gradients add up."""
        for optimiser in optimisers:
            optimiser.zero_grad()
        total = losses.new_zeros(())
        for part in budget.split(batch, batcher.padded_widths(batch)[-1]):
            with torch.autocast(device, half, enabled=half is not None), dropout.if_needed():
                logits = network(batcher.gather(part))
            loss = network.loss(logits.float(), targets[part.rows]) * (len(part) / len(batch))
            scaler.scale(loss).backward()
            total += loss.detach()
        return total

    for step, batch in enumerate(plan[done:], done + 1):
        # Run the forward and backward passes.
        losses[step - 1] = budget.retrying(partial(compute_gradients, batch))

        # Update the weights, at this step's learning rate.
        rate = settings.learning_rate * _rate_fraction((step - 0.5) / len(plan))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            scaler.step(optimiser)
        scaler.update()

        # After each epoch, measure the held-out loss for the report's learning curves.
        epoch, step_in_epoch = divmod(step, len(plan) // settings.epochs)
        if context.watched and not step_in_epoch:
            held_out[epoch - 1] = _log_loss(network, *context.watched, settings, device)

        # Check for divergence and report progress. Reading a loss waits for the GPU, so do it
        # only a few times.
        if step * CURVE_POINTS // len(plan) > (step - 1) * CURVE_POINTS // len(plan):
            patience = min(OVERFLOWS_IN_A_ROW, len(plan)) if scaled else 1
            if step >= patience and not losses[step - patience : step].isfinite().any():
                raise ModelError("training diverged: lower its learning_rate")
            # Steps before the checkpoint took none of this run's time, so they must not count.
            context.on_progress((step - done) / (len(plan) - done))

        # Save a checkpoint every few minutes.
        if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            checkpoint.save(partial(state.write, step))
            saved_at = time.monotonic()

    # Return the weights, and leave nothing on a GPU that another fit is waiting for.
    network.zero_grad()
    weights = {name: value.numpy() for name, value in network.cpu().state_dict().items()}
    return Fitted(weights, _curve(losses.cpu().numpy()), held_out.cpu().numpy())


@torch.no_grad()
def _log_loss(
    network: Network, pairs: TokenisedPairs, labels: Array, settings: TrainingSettings, device: str
) -> Tensor:
    (logits,) = logits_of([network.eval()], pairs, settings.max_tokens, device)
    network.train()
    targets = torch.tensor(labels, dtype=torch.float32, device=device)
    return nn.functional.binary_cross_entropy_with_logits(logits, targets)


@dataclass(frozen=True)
class _State:
    """All that changes from step to step. The order of the batches follows from the seed."""

    network: Network
    parts: list[Any]  # each has `state_dict` and `load_state_dict`
    losses: Tensor
    held_out: Tensor
    generator: torch.Generator

    def write(self, step: int, file: BinaryIO) -> None:
        random = self.generator.get_state()
        states = [one.state_dict() for one in self.parts]
        learned = {name: one for name, one in self.network.named_parameters() if one.requires_grad}
        try:
            torch.save([learned, states, random, self.losses[:step], self.held_out], file)
        except RuntimeError as error:  # PyTorch hides a full disk behind an error of its own
            raise (error.__context__ or error) from None

    def resume(self, checkpoint: Checkpoint) -> int:
        """Return the number of steps done."""
        saved = checkpoint.load()
        if not saved:
            return 0
        content = torch.load(io.BytesIO(saved), "cpu", weights_only=True)
        del saved  # a transformer's checkpoint takes a gigabyte
        learned, states, random, losses, held_out = content
        self.network.load_state_dict(learned, strict=False)  # the rest follows from the seed
        for part, state in zip(self.parts, states, strict=True):
            if state:  # a scaler that was off has none
                part.load_state_dict(state)
        self.generator.set_state(random)
        self.losses[: len(losses)] = losses.to(self.losses.device)
        self.held_out[:] = held_out.to(self.held_out.device)
        return len(losses)


def _curve(losses: Array) -> Array:
    losses = losses[np.isfinite(losses)]
    return np.array([part.mean() for part in np.array_split(losses, CURVE_POINTS) if len(part)])


def _rate_fraction(progress: float) -> float:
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
    kind = torch.optim.Adam if settings.l2 else torch.optim.AdamW
    decay = 2 * settings.l2 or settings.weight_decay
    adam = kind(others, betas=(0.9, 0.99), weight_decay=decay, fused=True)
    if not matrices:
        return [adam]
    dtype = torch.bfloat16 if half == torch.bfloat16 else torch.float32
    return [adam, Muon(matrices, settings.learning_rate, settings.weight_decay, dtype)]

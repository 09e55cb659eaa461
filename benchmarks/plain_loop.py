"""The baseline for the cross-encoder: fine-tuning and scoring as a notebook usually does them.

To be fair, it gets what the presets have: 16 bits, frozen token vectors, no dropout and fused Adam.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from competition.models.interface import Array, TokenisedPairs
from competition.models.neural import hardware

SCORING_PAIRS = 256
REPORTS = 10


class PlainLoop:
    def __init__(self, folder: str, device: str) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self.device = device
        self.half = hardware.half_type(device)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.network = AutoModelForSequenceClassification.from_pretrained(
            folder, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
        ).to(device)
        self.network.get_input_embeddings().requires_grad_(False)

    def train(
        self,
        pairs: TokenisedPairs,
        labels: Array,
        batch_size: int,
        learning_rate: float,
        on_progress: Callable[[float], None],
    ) -> None:
        self.network.train()
        optimiser = torch.optim.AdamW(self.network.parameters(), learning_rate, fused=True)
        scaler = torch.GradScaler(self.device, enabled=self.half == torch.float16)
        batches = _batches(len(pairs), batch_size)
        for step, rows in enumerate(batches, 1):
            targets = torch.tensor(labels[rows], device=self.device)
            loss = torch.nn.functional.cross_entropy(self._logits(pairs.take(rows)), targets)
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            if step % max(len(batches) // REPORTS, 1) == 0:
                loss.item()  # waits for the GPU
                on_progress(step / len(batches))

    @torch.inference_mode()
    def score(self, pairs: TokenisedPairs) -> Array:
        self.network.eval()
        batches = _batches(len(pairs), SCORING_PAIRS)
        logits = torch.cat([self._logits(pairs.take(rows)) for rows in batches])
        return (logits[:, 1] - logits[:, 0]).cpu().numpy()

    def _logits(self, pairs: TokenisedPairs) -> Tensor:
        sides = (pairs.texts.take(side).to_pylist() for side in (pairs.first, pairs.second))
        inputs = self.tokenizer(*sides, padding=True, return_tensors="pt").to(self.device)
        with torch.autocast(self.device, self.half, enabled=self.half is not None):
            logits: Tensor = self.network(**inputs).logits
        return logits.float()


def _batches(count: int, size: int) -> list[Array]:
    return np.split(np.arange(count), range(size, count, size))

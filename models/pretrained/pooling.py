"""Turns a text's token states into one unit vector, as the encoder's own files say."""

from itertools import count, takewhile

import torch
from torch import Tensor, nn

from competition.models.interface import Weights
from competition.models.neural.isolation import building
from competition.models.neural.layers import MASKED, masked_sum
from competition.models.pretrained.backbone import array_as_text, hidden_size


class Pooling(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # Formats 1 and 2 name no pooling, and were trained with the mean.
        self.mode = array_as_text(weights["pooling"]) if "pooling" in weights else "mean"
        self.width, self.dense = hidden_size(weights), nn.Sequential()
        for number in takewhile(lambda number: f"dense{number}.weight" in weights, count()):
            weight, bias = (weights[f"dense{number}.{part}"] for part in ("weight", "bias"))
            with building():
                layer = nn.Linear(self.width, len(weight))
            layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
            activation = nn.Tanh() if weights[f"dense{number}.tanh"][0] else nn.Identity()
            self.dense.extend([layer.requires_grad_(False), activation])
            self.width = len(weight)
        if "truncate_dim" in weights:
            self.width = min(self.width, int(weights["truncate_dim"][0]))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(dim=1)
        if self.mode == "mean":
            total = masked_sum(states, mask)
            pooled = total / lengths[:, None] if self.dense else total  # it is normalised below
        elif self.mode == "max":
            pooled = states.masked_fill(mask[..., None] == 0, MASKED).amax(dim=1)
        else:
            place = lengths - 1 if self.mode == "lasttoken" else torch.zeros_like(lengths)
            pooled = states[torch.arange(len(states), device=states.device), place]
        return nn.functional.normalize(self.dense(pooled)[:, : self.width].float(), dim=1)

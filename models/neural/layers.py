"""Small layers that respect padding."""

from typing import Any

import torch
from torch import Tensor, nn

MASKED = -1e4  # far enough below any score, and finite in float16


def feed_forward(inputs: int, units: int, dropout: float, layers: int = 2) -> nn.Sequential:
    network = nn.Sequential()
    for width in [inputs] + [units] * (layers - 1):
        network.extend([nn.Dropout(dropout), nn.Linear(width, units), nn.ReLU(inplace=True)])
    return network


def align(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` [batch, m, width] by the softmax of `scores` [batch, n, m]."""
    keys = mask[:, None, :]
    return (scores.masked_fill(~keys, MASKED).softmax(dim=2) * keys) @ values


def masked_sum(states: Tensor, mask: Tensor) -> Tensor:
    # As a matrix product, its gradient would be a batched outer product. On CUDA, PyTorch 2.13
    # sends those to Triton, which needs a C compiler (pytorch#196977).
    return (states * mask[..., None]).sum(dim=1)


def masked_max(states: Tensor, mask: Tensor) -> Tensor:
    """The maximum over real tokens, for states that are never below -1."""
    states = states.masked_fill(~mask[..., None], -1)
    # Pooling gives what `states.max(dim=1)` does, several times as fast.
    image = states[:, None].permute(0, 3, 1, 2)  # [batch, units, 1, length]
    return nn.functional.max_pool2d(image, (1, states.shape[1])).flatten(1)


class Recurrent(nn.Module):
    """A recurrent layer over padded input. Packing would do too, but is slow on a CPU."""

    def __init__(self, cell: type[nn.GRU | nn.RNN | nn.LSTM], inputs: int, units: int, ways: int):
        super().__init__()
        self.cells = nn.ModuleList(cell(inputs, units, batch_first=True) for _ in range(ways))
        self.width = units * ways

    def forward(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Return each direction's states in the order that it read the tokens."""
        states = [self.cells[0](inputs)[0]]
        if len(self.cells) == 2:
            states.append(self.cells[1](reverse(inputs, mask))[0])
        return states


def gru_states(cell: Any, projected: Tensor) -> Tensor:
    """Run an `nn.GRU` on inputs that are already multiplied by its input weights."""
    units = cell.hidden_size
    state = projected.new_zeros(len(projected), cell.hidden_size)
    states = []
    weight = cell.weight_hh_l0.T.contiguous()
    for word in projected.unbind(1):
        for_gates, for_new = word.split(2 * units, dim=1)
        past_gates, past_new = torch.addmm(cell.bias_hh_l0, state, weight).split(2 * units, dim=1)
        reset, update = (for_gates + past_gates).sigmoid_().chunk(2, dim=1)
        state = torch.addcmul(for_new, reset, past_new).tanh_().lerp(state, update)
        states.append(state)
    return torch.stack(states, dim=1)


def reverse(states: Tensor, mask: Tensor) -> Tensor:
    """Reverse each row's real tokens, leaving the padding at the end."""
    rows, length = mask.shape
    places = (mask.sum(dim=1, keepdim=True) - 1 - torch.arange(length, device=mask.device)) % length
    places = places + length * torch.arange(rows, device=mask.device)[:, None]
    return states.flatten(0, 1).index_select(0, places.flatten()).view_as(states)

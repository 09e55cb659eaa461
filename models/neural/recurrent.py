"""Recurrent layers over padded questions."""

from typing import Any

import torch
from torch import Tensor, nn

from competition.models.neural.batches import Batch
from competition.models.neural.embedding import WordEmbedding


class Recurrent(nn.Module):
    """A recurrent layer over padded input. Packing would do too, but is slow on a CPU."""

    def __init__(self, cell: type[nn.GRU | nn.RNN | nn.LSTM], inputs: int, units: int, ways: int):
        super().__init__()
        self.cells = nn.ModuleList(cell(inputs, units, batch_first=True) for _ in range(ways))
        self.width = units * ways

    def forward(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Return each direction's states in the order that it read the tokens."""
        states = [_states(self.cells[0], inputs)]
        if len(self.cells) == 2:
            states.append(_states(self.cells[1], reverse(inputs, mask)))
        return states


def _states(cell: nn.Module, inputs: Tensor) -> Tensor:
    if inputs.is_cpu:
        return cell(inputs)[0]
    # Under any autocast cuDNN would use float16, in which it gives wrong states for many sizes.
    with torch.autocast(inputs.device.type, enabled=False):
        return cell(inputs.float())[0]


def recurrent_states(
    embedding: WordEmbedding, encoder: Recurrent, batch: Batch
) -> list[list[Tensor]]:
    """Return `encoder(embedding(question))` for each side of the batch.

    On a CPU, a plain GRU gets the same result faster, by projecting each distinct word only once.
    """
    cell, *backwards = encoder.cells
    if batch.by_word and isinstance(cell, nn.GRU) and not backwards:
        weight, bias = map(cell.get_parameter, ("weight_ih_l0", "bias_ih_l0"))
        return [[_gru_states(cell, side)] for side in embedding.projected(batch, weight, bias)]
    a, b = embedding(batch)
    return [encoder(a, batch.a.mask), encoder(b, batch.b.mask)]


def _gru_states(cell: Any, projected: Tensor) -> Tensor:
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

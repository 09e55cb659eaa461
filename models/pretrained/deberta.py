"""DeBERTa-v3's layers, with the results of transformers' own from fewer kernels.

transformers projects all 512 relative positions in every layer, copies them for each row, and
gathers the ones it needs. Here a batch of length L looks up its 2L - 1 distances once, one matrix
product serves all of its rows, and a shifted view stands in for the gather.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from competition.models.neural.layers import MASKED


def use_lean_layers(network: Any) -> None:
    """Change how a DeBERTa-v3 computes, and nothing that it stores. Leave other networks alone."""
    config = network.config
    is_v3 = (
        config.model_type == "deberta-v2"
        and config.relative_attention
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and getattr(config, "share_att_key", False)
        and not getattr(config, "conv_kernel_size", 0)
    )
    if is_v3:
        encoder = network.base_model.encoder
        encoder.forward = partial(_encode, encoder, network is not network.base_model)


def _encode(encoder: Any, has_head: bool, embedded: Tensor, mask: Tensor, **_: object) -> Any:
    from transformers.modeling_outputs import BaseModelOutput

    # Look up the vector of each distance from a key to a query, from L - 1 down to 1 - L.
    table = encoder.get_rel_embedding()
    (buckets,) = encoder.get_rel_pos(embedded)  # [query, key]
    buckets = torch.cat([buckets[-1], buckets[0, 1:]]) + len(table) // 2
    distances = table[buckets.clamp(0, len(table) - 1)]

    # Cast what several layers or products share only once.
    device = embedded.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else table.dtype
    distances = distances.to(dtype)
    heads = encoder.layer[0].attention.self.num_attention_heads
    padding = ((mask == 0) * MASKED).to(dtype)[:, None, None].expand(-1, heads, 1, -1).flatten(0, 1)

    # With the tokens first, [length, batch, width], the heads are split off without a copy.
    states = embedded.transpose(0, 1).contiguous()
    every_layer = [embedded]
    for layer in encoder.layer:
        attended = _attend(layer.attention.self, states.to(dtype), distances, padding)
        if has_head and layer is encoder.layer[-1]:  # the head reads only the first token
            attended, states = attended[:1], states[:1]
        states = layer.attention.output(attended, states)
        states = layer.output(layer.intermediate(states), states)
        every_layer.append(states.transpose(0, 1))
    return BaseModelOutput(last_hidden_state=every_layer[-1], hidden_states=tuple(every_layer))


def _attend(attention: Any, states: Tensor, distances: Tensor, padding: Tensor) -> Tensor:
    """A score has three parts: query times key, query times distance, and key times distance."""
    length, batch, _ = states.shape
    heads, size = attention.num_attention_heads, attention.attention_head_size
    queries = attention.query_proj(states)
    keys = attention.key_proj(states)
    values = attention.value_proj(states)
    distances = attention.pos_dropout(distances)

    def by_head(vectors: Tensor) -> Tensor:
        return vectors.view(length, batch * heads, size).transpose(0, 1)

    def times_distances(vectors: Tensor, projected: Tensor) -> Tensor:
        """Return [batch, head, i, j]: token i's product with projected distance L - 1 - i + j."""
        count = 2 * length - 1
        products = torch.bmm(  # [head, length * batch, distance]
            vectors.view(-1, heads, size).transpose(0, 1),
            projected.view(count, heads, size).permute(1, 2, 0),
        )
        strides = count, length * batch * count, batch * count - 1, 1
        return products.as_strided((batch, heads, length, length), strides, length - 1)

    scale = (3 * size) ** -0.5
    scores = torch.baddbmm(padding, by_head(queries), by_head(keys).mT, alpha=scale)
    scores = scores.view(batch, heads, length, length)
    scores = scores.add(times_distances(queries, attention.key_proj(distances)), alpha=scale)
    from_keys = times_distances(keys, attention.query_proj(distances.flip(0)))
    scores = scores.add(from_keys.mT, alpha=scale)
    weights = attention.dropout(scores.flatten(0, 1).softmax(dim=2))
    return torch.bmm(weights, by_head(values)).transpose(0, 1).reshape(length, batch, -1)

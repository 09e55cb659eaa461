"""Makes DeBERTa nearly twice as fast on short texts, with the same results.

In every layer, transformers projects all 512 relative positions and copies them for each row. A
batch of length L only ever looks up the middle 2L.
"""

import copy
from functools import partial
from typing import Any

from torch import Tensor


def skip_unused_positions(network: Any) -> None:
    for layer in network.modules():
        if hasattr(layer, "disentangled_attention_bias") and hasattr(layer, "pos_ebd_size"):
            layer.disentangled_attention_bias = partial(_attention_bias, layer)


def _attention_bias(
    layer: Any, queries: Tensor, keys: Tensor, positions: Tensor, embeddings: Tensor, scale: int
) -> Any:
    middle, narrowed = layer.pos_ebd_size, copy.copy(layer)  # other threads may use the layer
    span = narrowed.pos_ebd_size = min(keys.shape[-2], middle)
    used = embeddings[middle - span : middle + span]
    return type(layer).disentangled_attention_bias(narrowed, queries, keys, positions, used, scale)

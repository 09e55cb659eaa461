"""Makes DeBERTa twice as fast on short texts, with the same results."""

import copy
from functools import partial
from typing import Any

from torch import Tensor


def skip_unused_work(network: Any) -> None:
    """Other architectures are left as they are."""
    _skip_unused_positions(network)
    if type(network).__name__ == "DebertaV2ForSequenceClassification":
        # The head reads only the first token, so the last layer can drop the rest after attending.
        after_attention = network.deberta.encoder.layer[-1].attention.output
        after_attention.register_forward_pre_hook(_first_token)


def _first_token(layer: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(states[:, :1] for states in inputs)


def _skip_unused_positions(network: Any) -> None:
    """In every layer, transformers projects all 512 relative positions and copies them for each
    row. A batch of length L only ever looks up the middle 2L.
    """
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

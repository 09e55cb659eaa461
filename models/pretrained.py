"""Hugging Face encoders. Only weights and settings are ever fetched, and never code."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from competition.models.interface import Array, ModelError, Weights
from competition.models.neural.hardware import seeded


class Backbone(NamedTuple):
    network: Any
    tokenizer: Any

    def description(self) -> Weights:
        """With these, `rebuild` needs neither the hub nor the backbone's folder."""
        texts = {
            "config": self.network.config.to_json_string(),
            "tokenizer": self.tokenizer.to_str(),
        }
        return {key: np.frombuffer(text.encode(), np.uint8) for key, text in texts.items()}


def fetch(name: str) -> Backbone:
    """Load a backbone from a folder, the hub's cache or the hub, in that order."""
    with _library() as transformers, seeded(0):  # the seed is for layers that a checkpoint lacks

        def load(**options: bool) -> Backbone:
            options["trust_remote_code"] = False
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
            network = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, use_kernels=False, **options
            )
            return Backbone(network, tokenizer.backend_tokenizer)

        try:
            try:
                backbone = load(local_files_only=True)
            except (OSError, ValueError):
                backbone = load()
        except Exception as error:  # the hub's client fails in many ways
            cause = (str(error) or repr(error)).splitlines()[0]
            raise ModelError(f"{name!r} cannot be loaded ({cause})") from error
    backbone.tokenizer.no_padding()
    backbone.tokenizer.no_truncation()
    return backbone


@cache
def content_digest(name: str) -> str:
    """Identify a backbone by its content, or raise `ModelError` if it cannot be had."""
    network, tokenizer = fetch(name)
    digest = hashlib.sha256(tokenizer.to_str().encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def rebuild(described: Weights) -> Any:
    """The network that `Backbone.description` describes, with random weights."""
    # These keys could name code to fetch.
    config = {
        key: value
        for key, value in json.loads(described["config"].tobytes()).items()
        if key != "auto_map" and "implementation" not in key
    }
    with _library() as transformers, seeded(0):
        architecture = transformers.AutoConfig.for_model(**config)
        return transformers.AutoModel.from_config(architecture, trust_remote_code=False)


def rebuild_tokenizer(described: Weights) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_str(described["tokenizer"].tobytes().decode())


def word_pieces(
    tokenizer: Any, texts: pa.Array, limit: int, framed: bool = False
) -> tuple[Array, Array]:
    """Each text's first token ids, as a flat array and offsets."""
    encoded = tokenizer.encode_batch_fast(texts.to_pylist(), add_special_tokens=framed)
    ids = pa.array([one.ids[:limit] for one in encoded], pa.large_list(pa.int32()))
    return ids.flatten().to_numpy(), ids.offsets.to_numpy()


def prepare_to_train(network: Any, device: str) -> None:
    """On a CPU, fused attention in bfloat16 makes a slow library call for each head of each row."""
    if device == "cpu":
        with _library():
            network.set_attn_implementation("eager")


def attention_mask(network: Any, mask: Tensor) -> Tensor:
    """The mask in a form that transformers takes as it is.

    Given [batch, length], it looks whether there is any padding, which waits for a GPU.
    """
    config = network.config
    plain = config._attn_implementation == "sdpa" and not getattr(config, "sliding_window", None)
    return mask.bool()[:, None, None, :] if plain and mask.device.type != "cpu" else mask


@contextmanager
def _library() -> Iterator[Any]:
    """transformers, kept quiet and from fetching kernels while the block runs."""
    import transformers  # takes seconds

    log = transformers.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    kernels = os.environ.get("USE_HUB_KERNELS")
    log.set_verbosity_error()
    log.disable_progress_bar()
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        yield transformers
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
        if kernels is None:
            os.environ.pop("USE_HUB_KERNELS", None)
        else:
            os.environ["USE_HUB_KERNELS"] = kernels

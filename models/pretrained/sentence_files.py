"""Reads how a sentence encoder wants to be used, from its sentence-transformers files."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from competition.models.interface import Array, ModelError, Weights
from competition.models.pretrained.backbone import text_as_array
from competition.models.pretrained.hub import MODULES

POOLINGS = {
    "mean_tokens": "mean",
    "cls_token": "cls",
    "max_tokens": "max",
    "lasttoken": "lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh")
# Of several prompts, those meant for comparing like texts come first. Both of ours are queries.
PROMPT_NAMES = ("STS", "sts", "query")

# E5 was trained with a prefix that only its model card mentions. It is known by its name on the
# hub or, in a folder, by the first rows of its token vectors.
E5_PREFIX = "query: "
E5_NAME = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
E5_FINGERPRINTS = ("d393c734d59f0e12",)  # e5-small-v2


def read_sentence_steps(folder: Path, name: str, backbone: Weights) -> Weights:
    """Return the `prefix`, the `pooling` and any dense layers, or refuse steps that we lack."""
    steps = {"prefix": text_as_array(_prefix(folder, name, backbone))}
    if _read(folder / "sentence_bert_config.json").get("do_lower_case"):
        steps["lower_case"] = np.ones(1, bool)
    if width := _read(folder / "config_sentence_transformers.json").get("truncate_dim"):
        steps["truncate_dim"] = np.array([width])
    kinds: list[str] = []
    for module in _read(folder / MODULES):
        kind = module["type"].rpartition(".")[2]
        path = folder / module["path"]
        if kind == "Pooling":
            steps["pooling"] = text_as_array(_pooling(path, has_prefix=bool(len(steps["prefix"]))))
        elif kind == "Dense" and "Normalize" not in kinds:
            steps |= _dense_layer(path, kinds.count("Dense"))
        elif kind != "Normalize" and (kind, module["path"]) != ("Transformer", ""):
            raise ModelError(f"its {MODULES} has a {kind} step, which cannot be followed")
        kinds.append(kind)
    return steps


def _prefix(folder: Path, name: str, backbone: Weights) -> str:
    config = _read(folder / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    for prompt_name in (config.get("default_prompt_name"), *PROMPT_NAMES):
        if prompts.get(prompt_name):
            return str(prompts[prompt_name])
    token_vectors = backbone.get("embeddings.word_embeddings.weight", np.empty(0))
    is_e5 = E5_NAME.fullmatch(name) or fingerprint(token_vectors) in E5_FINGERPRINTS
    return E5_PREFIX if is_e5 else ""


def fingerprint(token_vectors: Array) -> str:
    return hashlib.sha256(token_vectors[:100].astype(np.float16).tobytes()).hexdigest()[:16]


def _pooling(folder: Path, has_prefix: bool) -> str:
    config = json.loads((folder / "config.json").read_bytes())
    flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    names = [key.removeprefix("pooling_mode_") for key in flags] or [config.get("pooling_mode")]
    pooling = "+".join(POOLINGS.get(str(name), str(name)) for name in names)
    if pooling not in POOLINGS.values():
        raise ModelError(f"it pools by {pooling}, which cannot be followed")
    if has_prefix and not config.get("include_prompt", True):
        raise ModelError("it pools without its prompt, which cannot be followed")
    return pooling


def _dense_layer(folder: Path, number: int) -> Weights:
    config = json.loads((folder / "config.json").read_bytes())
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise ModelError(f"its dense layer uses {activation}, which cannot be followed")
    if config.get("use_residual"):
        raise ModelError("its dense layer has use_residual, which cannot be followed")
    if (folder / "model.safetensors").exists():
        stored = safetensors.torch.load_file(folder / "model.safetensors")
    else:
        stored = torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
    weight = stored["linear.weight"].float()
    return {
        f"dense{number}.weight": weight.numpy(),
        f"dense{number}.bias": stored.get("linear.bias", 0 * weight[:, 0]).float().numpy(),
        f"dense{number}.tanh": np.array([activation == "Tanh"]),
    }


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}

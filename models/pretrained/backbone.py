"""A Hugging Face network and its tokenizer, as plain arrays that a saved model can hold."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from competition.models.interface import Array, ModelError, Weights
from competition.models.neural.isolation import ZeroWeights, building
from competition.models.pretrained.deberta import use_lean_layers

ENTAILMENT_CLASSES = "entailment_classes"
DESCRIPTION = ("config", "tokenizer", ENTAILMENT_CLASSES)  # the arrays that are no parameters
UNUSED_HEADS = ("pooler.",)  # a checkpoint may lack these, as we read the tokens' states


def read_backbone(folder: Path, for_pairs: bool = False) -> Weights:
    """Return the network's parameters, `config` and `tokenizer`, once it is seen to work.

    A network `for_pairs` keeps its entailment head, if it has one.
    """
    options = {"trust_remote_code": False, "local_files_only": True}
    with _library() as transformers:
        tokenizer = _read_tokenizer(transformers, folder, options)
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        classes = _entailment_classes(config) if for_pairs else {}
        network, report = _network_class(transformers, classes).from_pretrained(
            folder, dtype=torch.float32, use_kernels=False, output_loading_info=True, **options
        )
    unused = () if classes else UNUSED_HEADS
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
    if missing:
        raise ModelError(f"its checkpoint lacks {len(missing)} weight(s), such as {missing[0]}")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    _require_matching_tokenizer(tokenizer, network.config.vocab_size)
    _require_every_token(tokenizer, network.get_input_embeddings().num_embeddings)
    if for_pairs:
        _ensure_separator(tokenizer, network.config)
    _require_forward_pass(network, tokenizer)
    parameters = {key: tensor.numpy() for key, tensor in network.state_dict().items()}
    texts = {"config": network.config.to_json_string(), "tokenizer": tokenizer.to_str()}
    return parameters | classes | {key: text_as_array(text) for key, text in texts.items()}


def _read_tokenizer(transformers: Any, folder: Path, options: dict[str, bool]) -> Any:
    """Prefer the checkpoint's own file: some releases of transformers drop its normaliser."""
    from tokenizers import Tokenizer

    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    return transformers.AutoTokenizer.from_pretrained(folder, **options).backend_tokenizer


def _entailment_classes(config: Any) -> Weights:
    """If the checkpoint classifies entailment, list its outputs with entailment's first."""
    is_classifier = any(
        name.endswith("SequenceClassification") for name in config.architectures or ()
    )
    labels = {label.lower(): int(output) for output, label in config.id2label.items()}
    if not (is_classifier and "entailment" in labels):
        return {}
    others = [labels[label] for label in sorted(labels) if label != "entailment"]
    return {ENTAILMENT_CLASSES: np.array([labels["entailment"], *others])}


def _network_class(transformers: Any, backbone: Weights) -> Any:
    has_head = ENTAILMENT_CLASSES in backbone
    return transformers.AutoModelForSequenceClassification if has_head else transformers.AutoModel


def _require_matching_tokenizer(tokenizer: Any, vocabulary_size: int) -> None:
    """Without its vocabulary files, transformers makes a tokenizer of the special tokens alone."""
    size = tokenizer.get_vocab_size(with_added_tokens=False)
    if not vocabulary_size / 2 <= size <= vocabulary_size:
        raise ModelError(
            f"its tokenizer has {size:,} tokens where the network has {vocabulary_size:,}, so the "
            "tokenizer's files were missing or belong to another model"
        )


def _require_every_token(tokenizer: Any, table_rows: int) -> None:
    beyond = [token for token, number in tokenizer.get_vocab().items() if number >= table_rows]
    if beyond:
        raise ModelError(
            f"its network has no vector for {len(beyond):,} of its tokenizer's tokens, such as "
            f"{min(beyond)!r}. Call resize_token_embeddings after adding tokens, and save it again"
        )


def _ensure_separator(tokenizer: Any, config: Any) -> None:
    """A decoder's tokenizer runs two texts together, so end each with its end-of-text token."""
    from tokenizers.processors import TemplateProcessing

    texts = tokenizer.encode("a", "a").sequence_ids
    if None in texts[texts.index(0) : texts.index(1)]:
        return
    ends = getattr(config, "eos_token_id", None)
    end = ends[0] if isinstance(ends, list) else ends
    if end is None or tokenizer.id_to_token(end) is None:
        raise ModelError("it has no token to put between two questions")
    tokenizer.post_processor = TemplateProcessing(
        single="$A END",
        pair="$A END $B:1 END:1",
        special_tokens=[{"id": "END", "ids": [end], "tokens": [tokenizer.id_to_token(end)]}],
    )


@torch.inference_mode()
def _require_forward_pass(network: Any, tokenizer: Any) -> None:
    ids = torch.tensor([tokenizer.encode("Does this work?").ids])
    try:
        network.base_model(input_ids=ids, attention_mask=torch.ones_like(ids))["last_hidden_state"]
    except Exception as error:  # each architecture fails in its own way
        kind = network.config.model_type
        raise ModelError(f"a {kind} network cannot be used as a text encoder") from error


def build_network(backbone: Weights) -> Any:
    """Build the backbone's architecture, for stored weights to be loaded into."""
    with _library() as transformers, ZeroWeights():
        network = _network_class(transformers, backbone).from_config(
            _architecture(backbone), dtype=torch.float32, trust_remote_code=False
        )
    use_lean_layers(network)
    return network


def _architecture(backbone: Weights) -> Any:
    # These keys could name code to fetch.
    config = {
        key: value
        for key, value in json.loads(array_as_text(backbone["config"])).items()
        if key != "auto_map" and "implementation" not in key
    }
    with _library() as transformers:
        return transformers.AutoConfig.for_model(**config)


def load_network(backbone: Weights) -> Any:
    network = build_network(backbone)
    copy_weights(backbone, network)
    return network


def copy_weights(weights: Weights, network: nn.Module) -> None:
    for key, tensor in network.state_dict().items():
        tensor.numpy()[...] = weights[key]  # in place, so that no second copy is ever held


def load_tokenizer(backbone: Weights) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(array_as_text(backbone["tokenizer"]))
    _require_matching_tokenizer(tokenizer, _architecture(backbone).vocab_size)
    return tokenizer


def whole_words(backbone: Weights, count: int) -> list[str]:
    """Return the words among the tokenizer's first `count` tokens, which are its commonest."""
    vocabulary = load_tokenizer(backbone).get_vocab()
    tokens = [token for token, number in vocabulary.items() if number < count]
    # SentencePiece marks the tokens that start a word, and WordPiece those that do not.
    starts = [token[1:] for token in tokens if token.startswith("▁")]
    return [word.lower() for word in starts or tokens if word.isalpha()]


def hidden_size(backbone: Weights) -> int:
    return int(_architecture(backbone).hidden_size)


def word_pieces(
    tokenizer: Any, texts: pa.Array, limit: int, special_tokens: bool = False
) -> tuple[Array, Array]:
    """Return each text's first `limit` token ids, as a flat array and offsets."""
    encoded = tokenizer.encode_batch_fast(texts.to_pylist(), add_special_tokens=special_tokens)
    ids = pa.array([one.ids[:limit] for one in encoded], pa.large_list(pa.int32()))
    return ids.flatten().to_numpy(), ids.offsets.to_numpy()


def use_plain_attention(network: Any) -> None:
    """Prepare for training. Fused attention is slow in a CPU's bfloat16, waits for a GPU to check
    each mask, and draws its dropout from the host program's random numbers.
    """
    with _library():
        network.set_attn_implementation("eager")


def freeze_lower_layers(network: Any, share: float) -> None:
    """Tune only the upper layers and the head, so that gradients stop early."""
    depth = getattr(network.config, "num_hidden_layers", 0)
    stacks = [
        one for one in network.modules() if isinstance(one, nn.ModuleList) and len(one) == depth
    ]
    # ALBERT repeats one layer, so it has no lower ones.
    if stacks and (frozen := round(share * depth)):
        network.base_model.requires_grad_(False)
        stacks[0][min(frozen, depth - 1) :].requires_grad_()


def freeze_token_vectors(network: Any) -> None:
    """They can be most of a network, so keep them in the half precision that they are stored in."""
    table = network.get_input_embeddings().requires_grad_(False).half()
    table.register_forward_hook(lambda layer, ids, vectors: vectors.float())


def halved(state: dict[str, Any]) -> Weights:
    """Round parameters to half precision, which keeps saved models small."""
    arrays = {key: np.asarray(value) for key, value in state.items()}
    return {
        key: one.astype(np.float16, copy=False) if one.dtype.kind == "f" else one
        for key, one in arrays.items()
    }


def text_as_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def array_as_text(array: Array) -> str:
    return array.tobytes().decode()


@contextmanager
def _library() -> Iterator[Any]:
    """transformers, kept quiet and from fetching kernels while the block runs."""
    import transformers  # takes seconds

    log = transformers.logging
    verbosity = log.get_verbosity()
    bars = log.is_progress_bar_enabled()
    kernels = os.environ.get("USE_HUB_KERNELS")
    log.set_verbosity_error()
    log.disable_progress_bar()
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        with building():
            yield transformers
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
        if kernels is None:
            os.environ.pop("USE_HUB_KERNELS", None)
        else:
            os.environ["USE_HUB_KERNELS"] = kernels

"""An untuned entailment model: does one question follow from the other, or contradict it?"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from competition.models.interface import Array, ModelError, Weights
from competition.models.neural.hardware import explain_memory
from competition.models.neural.products import speed_up
from competition.models.pretrained import backbone
from competition.models.pretrained.encoder import MAX_CHARACTERS, padded_places, window
from competition.models.pretrained.hub import load_by_name

CLASSES = ("entailment", "contradiction", "neutral")


def fetch_entailment(name: str) -> Weights:
    weights = load_by_name(name, partial(backbone.read_backbone, keep_entailment_head=True))
    if len(weights.get(backbone.ENTAILMENT_CLASSES, ())) != len(CLASSES):
        raise ModelError(f"{name!r} does not classify pairs as {', '.join(CLASSES)}")
    return dict(sorted(backbone.halved(weights).items()))


class Entailment:
    def __init__(self, weights: Weights, device: str) -> None:
        self.network, self.device = backbone.load_network(weights).eval().to(device), device
        speed_up(self.network)
        self.classes = weights[backbone.ENTAILMENT_CLASSES]
        self.tokenizer = backbone.load_tokenizer(weights)
        self.tokenizer.enable_truncation(2 * window(weights))

    @torch.inference_mode()
    def log_probabilities(self, texts: pa.Array, premises: Array, hypotheses: Array) -> Array:
        """Return [pair, class] for these rows of `texts`."""
        texts = pc.utf8_slice_codeunits(texts, 0, MAX_CHARACTERS)
        sides = (texts.take(rows).to_pylist() for rows in (premises, hypotheses))
        encoded = self.tokenizer.encode_batch_fast(list(zip(*sides, strict=True)))
        ids, segments = (
            pa.array([getattr(one, part) for one in encoded], pa.large_list(pa.int64()))
            for part in ("ids", "type_ids")
        )
        flat = np.stack([ids.flatten().to_numpy(), segments.flatten().to_numpy()])
        offsets = ids.offsets.to_numpy()
        lengths, size = np.diff(offsets), 32 if self.device == "cpu" else 256
        uses_segments = getattr(self.network.config, "type_vocab_size", 0) > 1

        order = np.argsort(lengths, kind="stable")
        results = np.empty((len(order), len(CLASSES)), np.float32)
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            places, real = padded_places(offsets[rows], lengths[rows])
            tokens, types, mask = torch.tensor(
                np.array([*flat[:, places], real]), device=self.device
            )
            more = {"token_type_ids": types} if uses_segments else {}
            with explain_memory():
                logits = self.network(input_ids=tokens, attention_mask=mask, **more).logits
            results[rows] = logits.log_softmax(dim=1).cpu().numpy()[:, self.classes]
        return results

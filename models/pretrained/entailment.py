"""An untuned entailment model: does one question follow from the other, or contradict it?"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from competition.models.interface import Array, ModelError, Weights
from competition.models.pretrained.backbone import ENTAILMENT_CLASSES
from competition.models.pretrained.network import MAX_CHARACTERS, Running

CLASSES = ("entailment", "contradiction", "neutral")


class Entailment(Running):
    def __init__(self, weights: Weights, device: str) -> None:
        if len(weights.get(ENTAILMENT_CLASSES, ())) != len(CLASSES):
            raise ModelError(f"it does not classify pairs as {', '.join(CLASSES)}")
        super().__init__(weights, device)
        self.classes = weights[ENTAILMENT_CLASSES]
        self.tokenizer.enable_truncation(2 * self.window)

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
        inputs = {"input_ids": ids.flatten().to_numpy()}
        if getattr(self.network.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = segments.flatten().to_numpy()
        results = np.empty((len(ids), len(CLASSES)), np.float32)
        for rows, _, output in self.read(ids.offsets.to_numpy(), inputs):
            results[rows] = output.logits.log_softmax(dim=1).cpu().numpy()[:, self.classes]
        return results

"""Count the GPU memory of the `gpu` preset's transformer, without a GPU.

The network runs on PyTorch's meta device, which has shapes and no values, and every live tensor
is counted. That device has no autocast, so activations count as float32, which is an upper bound.
"""

import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.common import print_table
from benchmarks.gpu_check import SCORING_FITS, made_up_problem, preset_settings, save_backbone
from competition.models.base import transformer
from competition.models.interface import TokenisedPairs
from competition.models.neural.batches import Batcher
from competition.models.neural.network import GPU_SCORING_PAIRS, logits_of
from competition.models.pretrained import backbone

GIB = 2**30


class LiveBytes(TorchDispatchMode):
    """Follows the bytes of the meta tensors that are made within this context."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.sizes: dict[int, int] = {}
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                storage = tensor.untyped_storage()
                if id(storage) not in self.sizes:
                    self.sizes[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, self.sizes.pop, id(storage))
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def longest_pairs(count: int, tokens: int) -> TokenisedPairs:
    pairs = made_up_problem(count).pairs
    offsets = tokens * np.arange(2 * count + 1)
    return TokenisedPairs(
        **vars(pairs) | {"offsets": offsets, "tokens": np.zeros(offsets[-1], np.int32)}
    )


def main() -> None:
    settings = transformer.Settings(**preset_settings("transformer"))
    with tempfile.TemporaryDirectory() as folder:
        weights = backbone.read_backbone(Path(save_backbone(Path(folder))), True)
    encoder = backbone.build_network(weights)
    backbone.use_plain_attention(encoder)
    classes = weights[backbone.ENTAILMENT_CLASSES]
    network = transformer.PairClassifier(
        settings, encoder, backbone.load_tokenizer(weights), classes
    )

    with LiveBytes() as live:
        network.to("meta")
        stored = live.peak
        tuned = sum(one.nbytes for one in network.parameters() if one.requires_grad)

        batcher = Batcher(longest_pairs(settings.batch_size, settings.max_tokens), 250, "meta")
        for _ in range(2):  # the second pass meets the first one's gradients
            network.train()(batcher.gather(*batcher.plan(settings.batch_size)[0])).sum().backward()
        training = live.peak - stored - tuned

        network.zero_grad()
        live.peak = 0
        with torch.no_grad():
            pairs = longest_pairs(GPU_SCORING_PAIRS // 8, settings.max_tokens)
            logits_of([network.eval()], Batcher(pairs, 250, "meta"))
        scoring = live.peak - stored

    # Beside each tuned weight lie its gradient, Adam's two moments and autocast's 16-bit copy.
    parts = {
        "Training": (stored, 3.5 * tuned, training),
        "Scoring, in each of two workers": (SCORING_FITS * stored, 0, scoring),
    }
    print_table(
        ["GiB", "Weights", "Gradients, optimiser and 16-bit copies", "Activations", "All"],
        ([name, *(f"{one / GIB:.2f}" for one in (*row, sum(row)))] for name, row in parts.items()),
    )


if __name__ == "__main__":
    main()

"""What would waste a GPU's time in the `gpu` preset, measured with none: padding, and Python."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from benchmarks.common import PREDICTIONS, parser, print_table
from benchmarks.gpu_check import StepClock, made_up_problem, save_backbone
from benchmarks.plain_loop import PlainLoop
from competition.columns.source import model_pairs
from competition.features.corpus import Corpus
from competition.models.base import transformer
from competition.models.interface import Context, TokenisedPairs
from competition.models.neural.network import logits_of
from competition.models.pretrained import backbone
from competition.models.pretrained.network import Pretrained
from competition.reading.input_files import find_table
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.settings import PRESETS, build_settings
from competition.training.feature_file import plain_lexicon

GPU = build_settings(PRESETS["gpu"])
# At these sizes the arithmetic is negligible, which leaves what a fast GPU waits for.
WIDTH, BATCH_SIZE, STEPS = 16, 2, 400


def uncertain_pairs(data: Path) -> TokenisedPairs:
    """Return the first chunk's test pairs that the committed run of `cpu` is uncertain of."""
    test = read_pairs(find_table(data, "test"), Reading(), "test")
    chances = pd.read_parquet(PREDICTIONS / "cpu.parquet")["text_stack"][: GPU.chunk_rows]
    test = test.take(np.flatnonzero(chances.between(GPU.shortcut, 1 - GPU.shortcut)))
    corpus = Corpus.of(test.question1, test.question2)
    return model_pairs(corpus, plain_lexicon(corpus, None, seed=0))


def tokens_a_pair(pairs: TokenisedPairs) -> tuple[float, float]:
    """Return the real tokens, and those read. The meta device is batched like a GPU."""
    settings = GPU.transformer.network()
    weights = Pretrained.fetch(settings.backbone, "pairs").weights
    tokenizer = backbone.load_tokenizer(weights)
    pieces = transformer.in_word_pieces(pairs, tokenizer, settings)
    special = tokenizer.num_special_tokens_to_add(is_pair=True)
    real = np.diff(pieces.offsets)[[pieces.first, pieces.second]].sum(axis=0).mean() + special

    read = []

    def count_tokens(ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        read.append(ids.numel())
        return ids[:, 0]

    network = transformer._untrained(settings, weights, tokenizer).to("meta").eval()
    network.read = count_tokens  # type: ignore[method-assign]
    fits = 1 if GPU.transformer.refit or GPU.transformer.average else GPU.transformer.folds
    with torch.no_grad():
        logits_of([network] * fits, pieces, settings.max_tokens, "meta")
    return real, sum(read) / len(pairs)


def milliseconds_a_step() -> tuple[float, float]:
    """Return this project's, and a plain loop's, on one thread."""
    torch.set_num_threads(1)
    pairs, labels, vectors = made_up_problem(STEPS * BATCH_SIZE, dimensions=8)
    settings = GPU.transformer.network().model_copy(update={"batch_size": BATCH_SIZE})
    ours, plain = StepClock(), StepClock()
    with tempfile.TemporaryDirectory() as folder:
        save_backbone(Path(folder), width=WIDTH, tokens=300)
        weights = Pretrained.fetch(folder, "pairs").weights
        context = Context(vectors, 0, "cpu", on_progress=ours.note, backbone=weights)
        transformer.fit(settings, pairs, labels, context)
        PlainLoop(folder, "cpu").train(
            pairs, labels, BATCH_SIZE, settings.learning_rate, plain.note
        )
    return 1000 * ours.seconds / STEPS, 1000 * plain.seconds / STEPS


def main() -> None:
    real, read = tokens_a_pair(uncertain_pairs(parser(__doc__).parse_args().data))
    print_table(["Tokens of an uncertain pair", "Read", "Ratio"], [[real, read, read / real]])
    ours, plain = milliseconds_a_step()
    print_table(["Milliseconds a step", "In a plain loop", "Ratio"], [[ours, plain, ours / plain]])


if __name__ == "__main__":
    main()

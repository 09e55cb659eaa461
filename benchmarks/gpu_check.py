"""Train each network on a GPU, compare it with the CPU and time it. Needs no data or network."""

import argparse
import math
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

import competition
from benchmarks.plain_loop import PlainLoop
from competition.models.interface import Array, Context, TokenisedPairs
from competition.models.pretrained.network import Pretrained
from competition.models.registry import BASE_MODELS

WORDS = 200
TOPICS = 10
MIN_ACCURACY = 0.9
# The relative error of the device's logits, beside the CPU's for the same weights. Probabilities
# would hide an error, as a network that has learned the task gives nearly 0 or 1.
MAX_GAP = 0.05
# What a 6 GB GPU has left beside three processes' CUDA contexts. Two workers score at once.
TRAINING_GIB, SCORING_GIB = 4.4, 2.2
BACKBONE_TOKENS = 128_100  # DeBERTa-v3's, whose vectors are over half of its weights

# Each network's fraction of the pairs. A cross-encoder is a hundred times slower than the others.
SHARES = {"gru": 1, "attention": 1, "esim": 0.5, "transformer": 0.1}
DIMENSIONS = 50 + 64 + 128  # GloVe's, the vectors trained on the questions, and the encoder's


def preset_settings(network: str) -> dict[str, Any]:
    """Read the `gpu` preset without `competition.settings`, which needs the boosters."""
    presets = tomllib.loads(Path(competition.__file__).with_name("presets.toml").read_text("utf-8"))
    name = "gpu"
    chosen = dict[str, Any]()
    while name:
        name, chosen = presets[name].get("extends"), presets[name].get(network, {}) | chosen
    return {key: value for key, value in chosen.items() if key not in ("folds", "average", "refit")}


class Problem(NamedTuple):
    pairs: TokenisedPairs
    labels: Array
    vectors: Array

    @property
    def split(self) -> list[Array]:
        """The rows to learn from, and those to score."""
        return np.split(np.arange(len(self.pairs)), [len(self.pairs) * 4 // 5])


def made_up_problem(count: int, dimensions: int = DIMENSIONS) -> Problem:
    """Questions of Quora's lengths. Two are duplicates if they open with the same word."""
    rng = np.random.default_rng(0)
    lengths = rng.gamma(4, 3, 2 * count).astype(int).clip(2, 60)
    offsets = np.append(0, lengths.cumsum())
    tokens = rng.integers(2 * TOPICS, WORDS, offsets[-1]).astype(np.int32)
    labels, topics = rng.integers(2, size=count), rng.integers(TOPICS, size=count)
    # Other pairs' second questions open with words of their own, so this is quick to learn.
    tokens[offsets[:-1]] = np.append(topics, topics + TOPICS * (1 - labels))
    words = np.array([f"w{number}" for number in range(WORDS)])
    texts = pa.array(" ".join(part) for part in np.split(words[tokens], offsets[1:-1]))
    rows, questions = np.arange(WORDS), np.arange(count)
    hashes = 2 * rows.astype(np.uint64)
    table = rows, hashes, hashes, np.full(WORDS, 6.0)
    vectors = rng.normal(0, dimensions**-0.5, (WORDS, dimensions)).astype(np.float32)
    pairs = TokenisedPairs(texts, tokens, offsets, *table, questions, count + questions)
    return Problem(pairs, labels, vectors)


def save_backbone(
    folder: Path, width: int = 768, layers: int = 12, tokens: int = BACKBONE_TOKENS
) -> str:
    """Save a network of DeBERTa-v3-base's shape, with random weights."""
    import transformers

    transformers.logging.disable_progress_bar()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(tokens - 5))]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    config = transformers.DebertaV2Config(
        vocab_size=len(words),
        hidden_size=width,
        pooler_hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=max(width // 64, 1),
        intermediate_size=4 * width,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
    )
    torch.manual_seed(0)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(folder)
    return str(folder)


class Result(NamedTuple):
    training_rate: float
    scoring_rate: float
    accuracy: float
    gap: float
    training_gib: float
    scoring_gib: float

    def row(self, title: str) -> str:
        return (
            f"| {title} | {self.training_rate:,.0f} | {self.scoring_rate:,.0f} "
            f"| {self.training_gib:.2f}, {self.scoring_gib:.2f} "
            f"| {self.accuracy:.3f} | {self.gap:.4f} |"
        )

    @property
    def problems(self) -> list[str]:
        failed = {
            f"its accuracy is under {MIN_ACCURACY}": not self.accuracy >= MIN_ACCURACY,
            f"its gap to the CPU is over {MAX_GAP}": not self.gap <= MAX_GAP,
            f"training takes over {TRAINING_GIB} GiB": self.training_gib > TRAINING_GIB,
            f"scoring takes over {SCORING_GIB} GiB": self.scoring_gib > SCORING_GIB,
        }
        return [problem for problem, found in failed.items() if found]


def peak_gib(device: str) -> float:
    """Return the GPU's peak memory since the last call. Only CUDA keeps count."""
    if device != "cuda":
        return math.nan
    peak = torch.cuda.max_memory_allocated() / 2**30
    torch.cuda.reset_peak_memory_stats()
    return peak


class StepClock:
    """Times a fit from its reports of progress, which leaves out building it and warming up."""

    def __init__(self) -> None:
        self._reports: list[tuple[float, float]] = []

    def note(self, fraction_done: float) -> None:
        self._reports.append((fraction_done, time.perf_counter()))

    @property
    def seconds(self) -> float:
        """What all of the fit's steps take, at the pace of those after the first report."""
        (first, started), *_, (last, ended) = self._reports
        return (ended - started) / (last - first)


def check_plain_loop(chosen: dict[str, Any], problem: Problem, device: str) -> Result:
    """The baseline: transformers' own network and tokenizer, in the usual loop."""
    pairs, labels, _ = problem
    learned, held_out = problem.split
    clock = StepClock()
    peak_gib(device)
    plain = PlainLoop(chosen["backbone"], device)
    plain.train(
        pairs.take(learned),
        labels[learned],
        chosen["batch_size"],
        chosen["learning_rate"],
        clock.note,
    )
    training_rate = len(learned) / clock.seconds
    training_gib = peak_gib(device)
    started = time.perf_counter()
    logits = plain.score(pairs.take(held_out))
    scoring_rate = len(held_out) / (time.perf_counter() - started)
    accuracy = np.mean((logits > 0) == labels[held_out])
    return Result(training_rate, scoring_rate, accuracy, math.nan, training_gib, peak_gib(device))


def check(name: str, chosen: dict[str, Any], problem: Problem, device: str) -> Result:
    model = BASE_MODELS[name].module
    pairs, labels, vectors = problem
    settings = model.Settings(**chosen | {"epochs": 1})
    backbone = Pretrained.fetch(chosen["backbone"], "pairs").weights if "backbone" in chosen else {}
    clock = StepClock()
    context = Context(vectors, 0, device, on_progress=clock.note, backbone=backbone)
    learned, held_out = problem.split
    peak_gib(device)
    weights = model.fit(settings, pairs.take(learned), labels[learned], context).weights
    training_rate = len(learned) / clock.seconds
    training_gib = peak_gib(device)

    score = model.load(settings, [weights], vectors, device)
    compared = pairs.take(held_out[:200])
    on_cpu = model.load(
        settings.model_copy(update={"mixed_precision": False}), [weights], vectors, "cpu"
    )(compared)
    gap = float(np.linalg.norm(score(compared) - on_cpu) / np.linalg.norm(on_cpu))
    started = time.perf_counter()
    logits = score(pairs.take(held_out))[0]
    scoring_rate = len(held_out) / (time.perf_counter() - started)
    accuracy = np.mean((logits > 0) == labels[held_out])
    return Result(training_rate, scoring_rate, accuracy, gap, training_gib, peak_gib(device))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--device", default="cuda", choices=["cuda", "mps", "cpu"])
    options.add_argument("--pairs", type=int, default=200_000)
    arguments = options.parse_args()
    device = arguments.device
    failed = []
    if device != "cpu" and not getattr(torch, device).is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no {device} device.")
    print(f"{torch.cuda.get_device_name() if device == 'cuda' else device}, {torch.__version__}\n")
    print(
        "| Network | Trained a second | Scored a second | Peak GiB: training, scoring | Accuracy "
        "| Gap to the CPU |"
    )
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, share in SHARES.items():
            chosen = preset_settings(name)
            if name == "transformer":
                chosen |= {"backbone": save_backbone(Path(folder)), "most_pairs": 0}
            problem = made_up_problem(int(share * arguments.pairs))
            result = check(name, chosen, problem, device)
            print(result.row(f"`{name}`"), flush=True)
            failed += [f"{name}: {failure}." for failure in result.problems]
            if name == "transformer":
                print(check_plain_loop(chosen, problem, device).row("A plain `transformers` loop"))
    if failed:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()

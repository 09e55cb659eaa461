"""Small data and helpers that the tests share."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from competition.columns.source import model_pairs
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.word_vectors import WordVectors
from competition.models.pretrained.network import Pretrained
from competition.training.facts import Facts
from competition.training.recipe import settle_recipe

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "competition" / "sample"
TINY = ROOT / "tests" / "tiny.toml"


def sample_rows(name="train"):
    return read_csv(SAMPLE / f"{name}.csv")


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def write_csv(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def corpus_of(pairs):
    return Corpus.of(*(pa.array(side, pa.large_string()) for side in zip(*pairs, strict=True)))


def random_vectors(words, dimensions=8):
    matrix = np.random.default_rng(0).normal(size=(len(words), dimensions)).astype(np.float32)
    return WordVectors(words, matrix)


def encode(pairs, lexicon=None):
    """The pairs as base models take them, and the lexicon."""
    corpus = corpus_of(pairs)
    lexicon = lexicon or Lexicon.learn(corpus, random_vectors(corpus.words, 16))
    return model_pairs(corpus, lexicon), lexicon


def save_encoder(folder, width=32):
    """A tiny BERT with random weights that knows the sample's words, and one pair of synonyms."""
    import torch
    import transformers

    words = sorted({*re.findall(r"[a-z]+", (SAMPLE / "train.csv").read_text("utf-8").lower())})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", "refund", "repayment", *words]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(words))}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    sizes = {"hidden_size": width, "intermediate_size": width, "max_position_embeddings": 100}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    torch.manual_seed(0)
    network = transformers.BertModel(config)
    vectors = network.embeddings.word_embeddings.weight.data.normal_()
    vectors[vocabulary["repayment"]] = vectors[vocabulary["refund"]]
    network.half().save_pretrained(folder)
    return str(folder)


def fetch_weights(name, reads="sentences"):
    return Pretrained.fetch(name, reads).weights


def run_options(folder, **replaced):
    """Options of a tiny run on the sample that writes under `folder`."""
    options = {"data": SAMPLE, "vectors": "train", "config": TINY, "device": "cpu"}
    options |= {"out": folder / "out", "cache": folder / "cache"} | replaced
    return [
        str(part)
        for name, value in options.items()
        if value is not None
        for part in (f"--{name.replace('_', '-')}", value)
    ]


def config_with(folder, *lines):
    path = folder / "config.toml"
    path.write_text("\n".join([*lines, TINY.read_text()]))
    return path


def start(*arguments, **options):
    """Start the program as a user would, in a process group of its own."""
    # A suite run as a background job ignores Ctrl-C, and the program would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, ROOT / "run_all.py", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **options)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def python(script, folder, path=ROOT, **environment):
    (folder / "script.py").write_text(textwrap.dedent(script))
    environment = os.environ | {"PYTHONPATH": str(path)} | environment
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def save_entailment(folder, encoder):
    """A tiny DeBERTa with an entailment head, and the tiny encoder's words."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(folder)
    config = transformers.DebertaV2Config(
        vocab_size=len(tokenizer),
        hidden_size=16,
        pooler_hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
        initializer_range=0.3,
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
    )
    torch.manual_seed(0)
    transformers.DebertaV2ForSequenceClassification(config).half().save_pretrained(folder)
    return str(folder)


@contextmanager
def browser_at(path, width=1280, height=720):
    """Open the page in Chromium, in a window of this size, and yield Playwright's handle on it."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(path.absolute().as_uri())
        yield page
        browser.close()


def recipe_for(preset="cpu", chosen=None, **facts):
    """The recipe for a small English file of pairs, unless these facts say otherwise."""
    usual = Facts(
        training_pairs=200,
        most_folds=50,
        own_folds=None,
        file_pairs=facts.get("training_pairs", 200),
        questions=400,
        has_groups=False,
        is_english=True,
        is_quoras=False,
        is_bundled_sample=False,
        test_pairs=0,
        test_reuses_questions=False,
        has_card=False,
    )
    return settle_recipe(replace(usual, **facts), preset, chosen or {}, None, 0)


def sized_settings(preset, pairs, chosen=None):
    """A preset's settings for this many pairs, with no pretrained network fetched."""
    without = {"encoder": "none", "retriever": {"backbone": "none"}, "models": []}
    return recipe_for(preset, without | (chosen or {}), training_pairs=pairs).settings

"""A pretrained model loads as its own files say, or is refused."""

import json
import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import huggingface_hub
import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from competition import InputError, Model
from competition.models.base import transformer
from competition.models.interface import Context, ModelError
from competition.models.pretrained import hub, sentence_files
from competition.models.pretrained.backbone import load_tokenizer, text_as_array
from competition.models.pretrained.encoder import Encoder
from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.serving.encoders import ENGLISH, MULTILINGUAL
from competition.serving.manifest import load_stored, with_manifest, write_files
from competition.settings import PRESETS
from tests.support import ROOT, encode, fetch_weights, python

TEXTS = ["How do I learn?", "Why is the sky blue at noon today?"]


@pytest.fixture
def folder(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "e5-or-not")


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def with_steps(folder, **steps):
    modules = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
    for number, (kind, config) in enumerate(steps.items(), 1):
        modules.append({"type": f"sentence_transformers.models.{kind}", "path": f"{number}_{kind}"})
        write_json(folder / f"{number}_{kind}" / "config.json", config)
    write_json(folder / "modules.json", modules)


def embedded(folder):
    return Encoder(fetch_weights(str(folder)), "cpu").embed(pa.array(TEXTS))


def states(folder, text):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    return network(ids).last_hidden_state[0].detach().numpy()


def unit(vectors):
    return pytest.approx(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), abs=2e-3)


@pytest.mark.parametrize(
    ("mode", "pool"),
    [
        ("mean_tokens", lambda rows: rows.mean(0)),
        ("cls_token", lambda rows: rows[0]),
        ("max_tokens", lambda rows: rows.max(0)),
        ("lasttoken", lambda rows: rows[-1]),
    ],
)
def test_pooling_prompt_and_dense_layer_are_followed(folder, mode, pool):
    dense = {"activation_function": "torch.nn.modules.activation.Tanh"}
    with_steps(folder, Pooling={f"pooling_mode_{mode}": True}, Dense=dense, Normalize={})
    weight = np.random.default_rng(0).normal(0, 0.2, (5, 32)).astype(np.float32)
    layer = {"linear.weight": weight, "linear.bias": weight[:, 0].copy()}
    save_file(layer, folder / "2_Dense" / "model.safetensors")
    write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "refund "}})
    pooled = np.array([pool(states(folder, f"refund {text}")) for text in TEXTS])
    assert embedded(folder) == unit(np.tanh(pooled @ weight.T + weight[:, 0]))


def test_the_e5_prefix_follows_the_weights_and_not_the_folders_name(folder, monkeypatch):
    weights = fetch_weights(str(folder))
    assert not len(weights["prefix"])
    known = sentence_files.fingerprint(weights["embeddings.word_embeddings.weight"])
    monkeypatch.setattr(sentence_files, "E5_FINGERPRINTS", [known])
    renamed = folder.rename(folder.with_name("mine"))
    assert fetch_weights(str(renamed))["prefix"].tobytes() == b"query: "


@pytest.mark.parametrize("steps", [{"LSTM": {}}, {"Pooling": {"pooling_mode": "weightedmean"}}])
def test_a_step_that_cannot_be_followed_is_refused(folder, steps):
    with_steps(folder, **steps)
    with pytest.raises(ModelError, match="cannot be followed"):
        fetch_weights(str(folder))


def test_missing_weights_are_refused_except_in_an_unused_head(folder):
    def drop(prefix):
        stored = load_file(folder / "model.safetensors")
        kept = {key: one.copy() for key, one in stored.items() if not key.startswith(prefix)}
        save_file(kept, folder / "model.safetensors", {"format": "pt"})

    expected = embedded(folder)
    drop("pooler")
    assert np.array_equal(embedded(folder), expected)
    drop("encoder.layer.1.output")
    with pytest.raises(ModelError, match="lacks 4 weight"):
        embedded(folder)


@pytest.mark.parametrize("kind", ["gpt2", "modernbert", "t5"])
def test_other_architectures_match_their_own_output_or_are_refused_at_once(folder, kind):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
    vocabulary = json.loads((folder / "config.json").read_bytes())["vocab_size"]
    config = transformers.AutoConfig.for_model(kind, vocab_size=vocabulary, **sizes)
    transformers.AutoModel.from_config(config).half().save_pretrained(folder)
    if kind == "t5":
        with pytest.raises(ModelError, match="t5 network cannot be used"):
            embedded(folder)
    else:
        assert embedded(folder) == unit(np.array([states(folder, text).mean(0) for text in TEXTS]))


def test_tokens_beyond_the_networks_table_are_refused_at_once_but_not_in_a_stored_model(folder):
    stored = fetch_weights(str(folder), "pairs")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(["kubectl"])
    tokenizer.save(str(folder / "tokenizer.json"))
    with pytest.raises(ModelError, match=r"no vector for 1 .* such as 'kubectl'"):
        fetch_weights(str(folder), "pairs")
    stored["tokenizer"] = text_as_array(tokenizer.to_str())
    assert load_tokenizer(stored).token_to_id("kubectl")


def save_decoder(folder, **special_tokens):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    write_json(folder / "tokenizer.json", tokenizer | {"post_processor": None})
    size = len(tokenizer["model"]["vocab"])
    config = transformers.GPT2Config(
        vocab_size=size, n_embd=16, n_layer=1, n_head=2, **special_tokens
    )
    transformers.GPT2Model(config).save_pretrained(folder)
    return str(folder)


def test_a_decoder_gets_a_token_between_the_questions_or_is_refused(folder):
    weights = fetch_weights(save_decoder(folder, eos_token_id=3), "pairs")
    tokenizer = load_tokenizer(weights)
    why, the, sky = map(tokenizer.token_to_id, ("why", "the", "sky"))
    assert tokenizer.encode("why the", "sky").ids == [why, the, 3, sky, 3]
    with pytest.raises(ModelError, match="no token to put between"):
        fetch_weights(save_decoder(folder, eos_token_id=None), "pairs")


@pytest.mark.parametrize("reads", ["pairs", "sentences"])  # the second has no separator, as in 0.6
def test_a_decoder_scores_an_empty_pair(folder, reads):
    weights = fetch_weights(save_decoder(folder, eos_token_id=3), reads)
    settings = transformer.Settings(epochs=1)
    pairs, _ = encode([("why", "the sky"), ("", "")])
    context = Context(np.empty(0), 0, "cpu", backbone=weights)
    fit = transformer.fit(settings, pairs, np.array([0, 1]), context).weights
    assert np.isfinite(transformer.load(settings, [fit], np.empty(0), "cpu")(pairs.take([1]))).all()


def test_a_cache_without_the_tokenizer_is_completed_or_refused(folder, tiny_encoder, monkeypatch):
    for path in [*folder.glob("tokenizer*"), *folder.glob("vocab*")]:
        path.unlink()
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda name, file: str(folder / file)
    )
    with pytest.raises(ModelError, match="cached copy fails"):
        fetch_weights("someone/model")

    def download(name, file):
        if file == hub.MODULES:
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return shutil.copy(Path(tiny_encoder, file), folder)

    listed = [SimpleNamespace(rfilename=file) for file in [*os.listdir(tiny_encoder), "run.py"]]
    monkeypatch.setattr(
        huggingface_hub, "model_info", lambda *_, **__: SimpleNamespace(siblings=listed)
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert np.array_equal(embedded("someone/model"), embedded(tiny_encoder))


def test_a_stored_model_with_an_empty_tokenizer_is_refused(tmp_path):
    files = load_stored(ROOT / "tests" / "stored" / "index-2" / "model", "model")
    empty = text_as_array(transformers.BertTokenizer().backend_tokenizer.to_str())
    weights = from_safetensors(files["encoder.safetensors"]) | {"tokenizer": empty}
    files["encoder.safetensors"] = to_safetensors(weights)
    description = json.loads(files.pop("model.json"))
    del description["checksum"]
    write_files(with_manifest("model", description, files), tmp_path)
    with pytest.raises(InputError, match="tokenizer has 5 tokens"):
        Model.load(tmp_path)


@pytest.mark.slow
def test_a_hub_that_never_answers_is_not_retried(tmp_path):
    script = """
        from competition.models.interface import ModelError
        from competition.models.pretrained import hub

        hub.TIMEOUT_SECONDS = 1
        try:
            hub.load_by_name("someone/model", print)
        except ModelError as error:
            print(error)
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "timed out" in python(script, tmp_path, HF_ENDPOINT=address, HF_HUB_OFFLINE="0")
        silent.settimeout(0)
        connections = []
        with suppress(BlockingIOError):
            while True:
                connections.append(silent.accept()[0].close())
    assert 0 < len(connections) < 3


def test_the_checkpoints_own_normaliser_is_kept(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokenizer["normalizer"] = {"type": "Replace", "pattern": {"String": "x"}, "content": "sky"}
    write_json(folder / "tokenizer.json", tokenizer)
    one, other = Encoder(fetch_weights(str(folder)), "cpu").embed(pa.array(["the x", "the sky"]))
    assert one == pytest.approx(other, abs=1e-6)


def test_truncate_dim_is_followed_and_a_residual_is_refused(folder):
    whole = embedded(folder)
    write_json(folder / "config_sentence_transformers.json", {"truncate_dim": 5})
    assert embedded(folder) == unit(whole[:, :5])
    with_steps(folder, Dense={"use_residual": True})
    with pytest.raises(ModelError, match="use_residual"):
        embedded(folder)


def test_default_networks_are_asked_for_by_commit_and_a_gated_one_says_to_log_in(monkeypatch):
    asked = []

    def gated(name, revision, **_):
        asked.append(revision)
        raise huggingface_hub.errors.GatedRepoError("401", response=mock.Mock())

    monkeypatch.setattr(huggingface_hub, "model_info", gated)
    defaults = [*ENGLISH.values(), MULTILINGUAL, PRESETS["cpu"]["transformer"]["backbone"]]
    for name in defaults:
        with pytest.raises(ModelError, match="hf auth login"):
            fetch_weights(name)
    assert [len(revision) for revision in set(asked)] == [40] * 4

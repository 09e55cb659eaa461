"""The encoder, the linear member, linkage and thresholds, each against an oracle."""

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

from competition.models.neural import hardware
from competition.models.pretrained import encoder
from competition.models.pretrained.token_vectors import token_vectors
from tests.support import fetch_weights

TEXTS = ["How do I learn?", "Why is the sky blue at noon?", "refund", "repayment", "", "a " * 500]


def plain_similarities(folder, one, other):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32, use_kernels=False)
    read = [
        network(
            **tokenizer(text, truncation=True, max_length=96, return_tensors="pt"),
            output_hidden_states=True,
        )
        for text in (one, other)
    ]
    values = []
    for layer in (2, 1):
        a, b = (side.hidden_states[layer][0].detach() for side in read)
        values.append(torch.cosine_similarity(a.mean(0), b.mean(0), dim=0))
        cosines = torch.cosine_similarity(a[1:-1, None], b[None, 1:-1], dim=2)
        best = [cosines.amax(1), cosines.amax(0)] if cosines.numel() else [torch.zeros(1)] * 2
        values += [*sorted(side.mean() for side in best), *sorted(side.min() for side in best)]
    return [float(value) for value in values]


@pytest.mark.parametrize("at_once", [3, 4096])
def test_similarities_match_one_pair_at_a_time(tiny_encoder, monkeypatch, at_once):
    monkeypatch.setattr(encoder, "QUESTIONS_AT_ONCE", at_once)
    first, second = np.array([0, 1, 2, 4, 5, 0, 4]), np.array([1, 0, 3, 0, 1, 0, 4])
    loaded = encoder.Encoder(fetch_weights(tiny_encoder), "cpu")
    found = np.column_stack(list(loaded.similarities(pa.array(TEXTS), first, second).values()))
    expected = [
        plain_similarities(tiny_encoder, TEXTS[a], TEXTS[b])
        for a, b in zip(first, second, strict=True)
    ]
    assert found == pytest.approx(np.array(expected), abs=1e-4)
    vectors = loaded.embed(pa.array(TEXTS))
    assert (vectors[first] * vectors[second]).sum(axis=1) == pytest.approx(found[:, 0], abs=1e-5)


@pytest.mark.parametrize("overflows", [False, True])
def test_half_precision_is_close_and_gives_way_on_overflow(tiny_encoder, monkeypatch, overflows):
    monkeypatch.setattr(hardware, "half_type", lambda device: torch.float16)
    loaded = encoder.Encoder(fetch_weights(tiny_encoder), "cpu")
    if overflows:
        loaded.network.encoder.layer[0].output.dense.bias.data[0] = 1e6
    exact, halved = (
        np.array([*loaded.similarities(pa.array(TEXTS), [0, 2], [1, 3], in_half).values()])
        for in_half in (False, True)
    )
    assert halved == pytest.approx(exact, abs=1e-2)
    assert (halved == exact).all() == overflows


def test_token_vectors_keep_the_encoders_synonyms_together(tiny_encoder):
    words = pa.array(["refund", "repayment", "how", "what", "python", "learn"])
    vectors = token_vectors(fetch_weights(tiny_encoder), words, np.arange(6), 3)
    assert vectors[0] == pytest.approx(vectors[1])
    assert np.linalg.norm(vectors[2:] - vectors[0], axis=1).min() > 0.1
    variances = np.linalg.eigvalsh(np.cov(vectors.T))[::-1]
    assert vectors.var(axis=0, ddof=1) == pytest.approx(variances, rel=1e-3)  # principal axes

"""The encoder, the linear member, linkage and thresholds, each against an oracle."""

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.cluster import hierarchy
from scipy.special import expit
from sklearn import metrics

from competition.cleaning.language import is_english
from competition.deduplication.linkage import Links, link_groups, pair_f1
from competition.models.evaluation import thresholds
from competition.models.neural import hardware
from competition.models.pretrained import encoder
from competition.models.pretrained.token_vectors import token_vectors
from competition.models.stacking.boosters import Rows
from competition.models.stacking.linear import Linear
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


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("How do I get to Los Angeles from the café?", True),
        ("password reset failing", True),
        ("¿Cómo puedo cambiar la contraseña de mi cuenta?", False),
        ("Wie kann ich mein Passwort in der App sehen?", False),
        ("如何学习Python？", False),
    ],
)
def test_language(text, english):
    assert is_english(pa.array([text])) == english


def test_the_linear_member_finds_one_strong_column_among_noise():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(12_000, 100)).astype(np.float32)
    true = 2.0 * inputs[:, 0]
    labels = (rng.random(len(true)) < expit(true)).astype(int)
    inputs[:, 1], inputs[::3, 2] = 7, np.nan
    fitted = Linear.fit(Linear.Settings(), Rows(inputs[:2000], labels[:2000]), None, 0, "cpu")
    model = Linear(fitted.model.tobytes())
    losses = [
        metrics.log_loss(labels[2000:], expit(one[2000:])) for one in (model.logits(inputs), true)
    ]
    assert losses[0] < losses[1] + 0.015
    assert abs(model.logits(np.full((1, 100), 1e9))[0]) < 20


@given(st.integers(0, 1000), st.floats(-1, 1))
def test_with_every_pair_scored_linkage_is_scipys(seed, cut):
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(12, 1)
    logits, vectors = rng.normal(size=len(first)), rng.normal(size=(12, 3)) / 3
    found = link_groups(12, Links(first, second, logits), cut, vectors, slope=2)
    expected = hierarchy.fcluster(hierarchy.average(9 - logits), 9 - cut, "distance")
    assert metrics.rand_score(found, expected) == 1
    true = rng.integers(3, size=12)
    called, right = found[first] == found[second], true[first] == true[second]
    assert pair_f1(found, true) == pytest.approx(metrics.f1_score(right, called))


@pytest.mark.parametrize("vectors", [None, np.repeat([[1, 0], [0.6, 0.8]], 3, axis=0)])
def test_one_wrong_pair_does_not_chain_two_groups(vectors):
    first, second = np.array([(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5), (2, 3)]).T
    if vectors is not None:  # the two that are linked lean toward each other
        vectors[2], vectors[3] = (0.96, 0.28), (0.8, 0.6)
    links = Links(first, second, np.array([8.0] * 6 + [2]))
    assert link_groups(6, links, 0, vectors, slope=20).tolist() == [0, 0, 0, 3, 3, 3]


def test_thresholds_and_intervals():
    rng = np.random.default_rng(0)
    chances = rng.random(400).round(2)
    labels = (rng.random(400) < chances).astype(int)
    precision, recall = thresholds.precision_and_recall(labels, chances, np.array([0.5, 2]))
    called = chances >= 0.5
    assert recall.value[0] == metrics.recall_score(labels, called)
    wilson = stats.binomtest(labels[called].sum(), called.sum()).proportion_ci(method="wilson")
    expected = metrics.precision_score(labels, called), *wilson
    assert [part[0] for part in precision] == pytest.approx(expected, abs=1e-4)
    assert np.isnan(precision.value[1])

    found = thresholds.threshold_for(0.9, labels, chances, decimals=2)
    assert labels[chances >= found].mean() >= 0.9 > labels[chances >= found - 0.011].mean()
    assert thresholds.threshold_for(0.9, 1 - labels, chances, decimals=2) is None

    auc = thresholds.auc(labels, chances)
    assert auc.value == pytest.approx(metrics.roc_auc_score(labels, chances))
    resampled = [
        metrics.roc_auc_score(labels[rows], chances[rows])
        for rows in rng.integers(400, size=(200, 400))
    ]
    assert auc.high - auc.value == pytest.approx(1.96 * np.std(resampled), rel=0.2)


def test_token_vectors_keep_the_encoders_synonyms_together(tiny_encoder):
    words = pa.array(["refund", "repayment", "how", "what", "python", "learn"])
    vectors = token_vectors(fetch_weights(tiny_encoder), words, np.arange(6), 3)
    assert vectors[0] == pytest.approx(vectors[1])
    assert np.linalg.norm(vectors[2:] - vectors[0], axis=1).min() > 0.1
    variances = np.linalg.eigvalsh(np.cov(vectors.T))[::-1]
    assert vectors.var(axis=0, ddof=1) == pytest.approx(variances, rel=1e-3)  # principal axes

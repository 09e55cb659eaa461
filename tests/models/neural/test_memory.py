import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gpu_check import made_up_problem
from competition.models.base import attention
from competition.models.interface import Context, ModelError
from competition.models.neural.memory import TokenBudget
from competition.models.pretrained.encoder import Encoder
from tests.support import fetch_weights

PAIRS, LABELS, VECTORS = made_up_problem(120, dimensions=8)
SETTINGS = attention.Settings(units=8, epochs=1, batch_size=40, mixed_precision=False)


@given(st.integers(1, 300), st.integers(1, 100), st.integers(1, 5000))
def test_passes_hold_every_row_once_and_keep_to_the_budget(count, width, tokens):
    passes = TokenBudget(tokens).split(np.arange(count), width)
    assert np.concatenate(passes).tolist() == list(range(count))
    assert all((len(rows) - 1) * width < tokens for rows in passes)


@given(st.lists(st.integers(1, 100), min_size=1), st.integers(1, 500))
def test_a_pass_takes_all_the_rows_that_fit(widths, tokens):
    widths = sorted(widths)
    fitting = [count for count in range(len(widths) + 1) if count * widths[count - 1] <= tokens]
    assert TokenBudget(tokens).rows_that_fit(np.array(widths)) == max(*fitting, 1)


def limit_memory(monkeypatch, tokens):
    """Let a device run out of memory for more tokens, and return the sizes that it refuses."""
    forward = attention.DecomposableAttention.forward
    refused = []

    def limited(self, batch):
        size = batch.a.words.numel() + batch.b.words.numel()
        if size > tokens:
            refused.append(size)
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(attention.DecomposableAttention, "forward", limited)
    return refused


def train_and_score():
    context = Context(VECTORS, 0, "cpu", watched=(PAIRS, LABELS))
    weights = attention.fit(SETTINGS, PAIRS, LABELS, context).weights
    return attention.load(SETTINGS, [weights], VECTORS, "cpu")(PAIRS)


def test_a_small_device_trains_and_scores_as_a_large_one_does(monkeypatch):
    expected = train_and_score()
    refused = limit_memory(monkeypatch, 300)
    assert train_and_score() == pytest.approx(expected, abs=1e-3)
    assert refused


def test_a_device_without_room_for_one_pair_gets_advice_that_works(monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(ModelError, match="--device cpu"):
        train_and_score()


def test_a_small_device_encodes_as_a_large_one_does(tiny_encoder):
    encoder = Encoder(fetch_weights(tiny_encoder), "cpu")
    expected = encoder.embed(PAIRS.texts)
    refused = []

    def limit(network, arguments, inputs):
        if inputs["input_ids"].numel() > 100:
            refused.append(inputs)
            raise torch.OutOfMemoryError

    encoder.network.register_forward_pre_hook(limit, with_kwargs=True)
    assert encoder.embed(PAIRS.texts) == pytest.approx(expected, abs=1e-5)
    assert refused

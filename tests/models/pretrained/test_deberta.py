"""The lean layers, against transformers' own."""

import copy

import pytest
import torch
import transformers

from competition.models.pretrained.deberta import use_lean_layers

V3 = {
    "relative_attention": True,
    "position_buckets": 8,
    "max_relative_positions": 20,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}


def plain_and_lean(kind, **changes):
    sizes = {"hidden_size": 12, "pooler_hidden_size": 12, "intermediate_size": 16, "vocab_size": 30}
    config = transformers.DebertaV2Config(
        num_hidden_layers=2, num_attention_heads=3, initializer_range=0.3, **sizes, **V3 | changes
    )
    torch.manual_seed(0)
    plain = kind.from_config(config).eval()
    lean = copy.deepcopy(plain)
    use_lean_layers(lean)
    return plain, lean


def padded_batch(length):
    ids = torch.randint(1, 30, (3, length), generator=torch.Generator().manual_seed(0))
    lengths = torch.tensor([length, 1, (length + 1) // 2])
    return {"input_ids": ids, "attention_mask": (torch.arange(length) < lengths[:, None]).long()}


# One token, within the buckets, beyond them, and beyond the largest distance that they cover.
@pytest.mark.parametrize("length", [1, 2, 4, 12, 45])
@pytest.mark.parametrize("buckets", [8, -1])
def test_logits_and_gradients_are_those_of_transformers(length, buckets):
    def results(network):
        logits = network(**padded_batch(length)).logits
        return logits, torch.autograd.grad(logits.sin().sum(), list(network.parameters()))

    classifier = transformers.AutoModelForSequenceClassification
    plain, lean = plain_and_lean(classifier, position_buckets=buckets)
    assert "forward" in vars(lean.deberta.encoder)
    torch.testing.assert_close(results(lean), results(plain), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"share_att_key": False},
        {"conv_kernel_size": 3},
        {"pos_att_type": ["c2p"]},
        {"relative_attention": False},
    ],
)
def test_every_kind_of_deberta_keeps_each_layers_states(changes):
    batch = padded_batch(12)
    real = batch["attention_mask"].bool()
    plain, lean = (
        [states[real] for states in network(**batch, output_hidden_states=True).hidden_states]
        for network in plain_and_lean(transformers.AutoModel, **changes)
    )
    torch.testing.assert_close(lean, plain, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_16_bits_stay_close_to_float32(half):
    plain, lean = plain_and_lean(transformers.AutoModelForSequenceClassification)
    with torch.autocast("cpu", half):
        logits = lean(**padded_batch(12)).logits
    torch.testing.assert_close(logits.float(), plain(**padded_batch(12)).logits, atol=0.05, rtol=0)

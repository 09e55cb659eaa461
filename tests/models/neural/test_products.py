"""Dense layers that are sped up for scoring still compute what they did."""

import numpy as np
import pytest
import torch

from competition.models.neural import products


@pytest.mark.parametrize("rows", [0, 3, 500])  # the last is past `LEAST_WORK`
@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_matches_numpy_and_can_still_learn(rows, bias, monkeypatch):
    # Use oneDNN wherever PyTorch has it, and not only on the CPUs where it is faster.
    monkeypatch.setattr(products, "onednn_is_faster", torch.backends.mkldnn.is_available)
    layer = torch.nn.Linear(96, 128, bias)
    products.speed_up(layer)
    values = np.random.default_rng(0).normal(size=(4, rows, 192)).astype(np.float32)
    inputs = torch.tensor(values).transpose(0, 1)[..., ::2]  # not contiguous
    expected = inputs.numpy() @ layer.weight.detach().numpy().T
    expected += layer.bias.detach().numpy() if bias else 0
    with torch.inference_mode():
        np.testing.assert_allclose(layer(inputs), expected, atol=1e-5)
    layer(inputs).sum().backward()
    np.testing.assert_allclose(layer.weight.grad[0], inputs.numpy().sum(axis=(0, 1)), atol=1e-2)

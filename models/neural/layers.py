"""Small layers that respect padding."""

from torch import Tensor, nn

MASKED = -1e4  # far enough below any score, and finite in float16


def feed_forward(inputs: int, units: int, dropout: float, layers: int = 2) -> nn.Sequential:
    network = nn.Sequential()
    for width in [inputs] + [units] * (layers - 1):
        network.extend([nn.Dropout(dropout), nn.Linear(width, units), nn.ReLU(inplace=True)])
    return network


def align(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` [batch, m, width] by the softmax of `scores` [batch, n, m]."""
    keys = mask[:, None, :]
    return (scores.masked_fill(~keys, MASKED).softmax(dim=2) * keys) @ values


def masked_sum(states: Tensor, mask: Tensor) -> Tensor:
    # As a matrix product, its gradient would be a batched outer product. On CUDA, PyTorch 2.13
    # sends those to Triton, which needs a C compiler (pytorch#196977).
    return (states * mask[..., None]).sum(dim=1)


def masked_max(states: Tensor, mask: Tensor) -> Tensor:
    """The maximum over real tokens, for states that are never below -1."""
    states = states.masked_fill(~mask[..., None], -1)
    # Pooling gives what `states.max(dim=1)` does, several times as fast.
    image = states[:, None].permute(0, 3, 1, 2)  # [batch, units, 1, length]
    return nn.functional.max_pool2d(image, (1, states.shape[1])).flatten(1)

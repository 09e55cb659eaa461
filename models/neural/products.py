"""Faster dense layers for scoring on a CPU.

PyTorch multiplies float32 through MKL, which leaves AVX-512 unused on AMD's cores. oneDNN, which
it also ships, is twice as fast there. It gains nothing without AVX-512, and is slower on Intel's.
"""

import torch
from torch import Tensor, nn

LEAST_WORK = 10_000_000  # multiplications; a guess at what repays preparing oneDNN's kernel


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        plain = (
            input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        )
        large = input.numel() * self.out_features >= LEAST_WORK
        if not (plain and large) or torch.is_grad_enabled():
            return super().forward(input)
        # The operator that PyTorch's compiler emits for a dense layer. It has no gradient.
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            input, self.weight, self.bias, "none", [], ""
        )
        return product


def onednn_is_faster() -> bool:
    backends = torch.backends
    has_both = backends.mkl.is_available() and backends.mkldnn.is_available()
    # An older PyTorch has no such function.
    capabilities: dict[str, str] = getattr(torch.cpu, "get_capabilities", dict)()
    is_intel = "Intel" in capabilities.get("cpu_name", "")
    return has_both and backends.cpu.get_cpu_capability() == "AVX512" and not is_intel


def speed_up(network: nn.Module) -> None:
    """Change how the network's dense layers compute, and nothing that it stores."""
    if onednn_is_faster():
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _OneDnnLinear

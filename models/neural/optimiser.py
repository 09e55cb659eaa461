"""Muon (Jordan et al., 2024), an optimiser for the hidden matrices of a network."""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum with each update orthogonalised.

    PyTorch's own always works in bfloat16, which most CPUs only emulate.
    """

    # With this flag, `GradScaler.step` sets the two tensors instead of reading from the device.
    _step_supports_amp_scaling = True
    found_inf: Tensor
    grad_scale: Tensor

    def __init__(
        self, matrices: list[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        # After an overflow `go` is 0 and nothing moves. Branching would wait for the GPU.
        scaled = hasattr(self, "found_inf")
        go: Any = (self.found_inf == 0).float() if scaled else 1.0
        for matrix in group["params"]:
            if matrix.grad is None:  # such as a backbone's unused pooler
                continue
            gradient = (matrix.grad / self.grad_scale).where(go > 0, 0) if scaled else matrix.grad
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum"].lerp_(gradient, go * (1 - MOMENTUM))
            update = orthogonalise(gradient.lerp(momentum, MOMENTUM).to(self.dtype))
            matrix.mul_(1 - go * group["lr"] * group["weight_decay"])
            # This scale gives the update Adam's size, so one rate serves both (Liu et al., 2025).
            matrix.add_(update * go, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, keeping the singular vectors."""
    tall = len(matrix) > matrix.shape[1]
    x = (matrix.T if tall else matrix) / matrix.norm().clamp(min=1e-7)
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x

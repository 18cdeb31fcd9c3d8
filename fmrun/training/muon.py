"""Muon (Jordan et al., 2024): momentum, with each matrix's update made orthogonal.

torch's own takes no convolution kernels, and works through the matrices one at a time.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.95, 5
SMALL_PRODUCT = 2e6  # multiply-adds, below which a call takes longer in bfloat16 than in float32


def orthogonalize(x: Tensor) -> Tensor:
    """Push the singular values of wide matrices (n, rows, columns) towards 1 by Newton-Schulz iteration."""
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def multiply_adds(parameters: Iterable[Tensor]) -> int:
    """Of one step, whatever the batch."""
    shapes = (sorted((len(parameter), parameter[0].numel())) for parameter in parameters)
    return ITERATIONS * sum(rows**2 * (rows + 2 * columns) for rows, columns in shapes)


def as_matrix(tensor: Tensor) -> Tensor:
    """A view with the outputs as rows. The order of the columns doesn't matter, so memory's is kept."""
    return (tensor if tensor.is_contiguous() else tensor.movedim(1, -1)).view(len(tensor), -1)


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's (Liu et al., arXiv 2502.16982), so one rate serves both."""

    def __init__(
        self, parameters: Iterable[Tensor], lr: float | Tensor, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        if not parameters:  # all are frozen
            return
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        gradients = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        updates = torch._foreach_lerp(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])

        by_shape = defaultdict(list)
        for parameter, update in zip(parameters, updates, strict=True):
            pair = [as_matrix(parameter), as_matrix(update)]
            pair = [matrix.T for matrix in pair] if len(pair[0]) > pair[0].shape[1] else pair
            by_shape[pair[0].shape].append(pair)
        for (rows, columns), pairs in by_shape.items():
            dtype = torch.float32 if rows * rows * columns < SMALL_PRODUCT else self.dtype
            steps = orthogonalize(torch.stack([update.to(dtype) for _, update in pairs])).float()
            torch._foreach_add_([matrix for matrix, _ in pairs], steps.mul_(-0.2 * columns**0.5 * group["lr"]).unbind())

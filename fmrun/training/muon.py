"""Muon (Jordan et al., 2024): momentum, with each matrix's update made orthogonal.

torch's own takes no convolution kernels, and works through the matrices one at a time.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from fmrun.hardware import CPU
from fmrun.training.sharding import local, own_rows, whole
from fmrun.world import World

MOMENTUM, ITERATIONS = 0.95, 5
SMALL_PRODUCT = 2e6  # multiply-adds, below which a call takes longer in bfloat16 than in float32
WORTH_DIVIDING = 4e6  # multiply-adds of one product of a stack, below which sending it takes longer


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
    return (tensor if tensor.is_contiguous() else tensor.movedim(1, -1)).flatten(1)


def is_tall(weight: Tensor) -> bool:
    return len(weight) ** 2 > weight.numel()


def transposed_if_tall(matrix: Tensor, weight: Tensor) -> Tensor:
    """Takes a weight's matrix to a wide one, and back."""
    return matrix.T if is_tall(weight) else matrix


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's (Liu et al., arXiv 2502.16982), so one learning rate serves both."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor,
        weight_decay: float,
        dtype: torch.dtype,
        world: World | None = None,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.dtype, self.world = dtype, world or World(CPU)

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
        torch._foreach_mul_([local(parameter) for parameter in parameters], 1 - group["lr"] * group["weight_decay"])

        by_shape = defaultdict(list)
        for parameter, update in zip(parameters, updates, strict=True):
            by_shape[tuple(sorted((len(parameter), parameter.numel() // len(parameter))))].append((parameter, update))
        for (rows, columns), pairs in by_shape.items():
            product = rows * rows * columns
            dtype = torch.float32 if product < SMALL_PRODUCT else self.dtype
            stack = torch.stack(
                [transposed_if_tall(as_matrix(whole(update.to(dtype))), weight) for weight, update in pairs]
            )
            divide = len(pairs) > 1 and len(pairs) * product >= WORTH_DIVIDING
            steps = self.world.divided(orthogonalize, stack) if divide else orthogonalize(stack)
            steps = steps.float().mul_(-0.2 * columns**0.5 * group["lr"])
            weights = [weight for weight, _ in pairs]
            changes = [transposed_if_tall(step, weight) for weight, step in zip(weights, steps, strict=True)]
            torch._foreach_add_(
                [as_matrix(local(weight)) for weight in weights],
                [own_rows(weight, change) for weight, change in zip(weights, changes, strict=True)],
            )

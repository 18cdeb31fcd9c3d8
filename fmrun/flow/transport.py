"""Optimal transport between two uniform batches, given a square matrix of costs."""

import torch
from torch import Tensor

from fmrun.errors import UserError, require
from fmrun.hardware import linear

SWEEPS_PER_LEVEL, SWEEPS_PER_CHECK = 3, 30
OVERSHOOT = 1.6  # over-relaxed sweeps converge several times sooner (Thibault et al., arXiv 1711.01851)
SINKHORN_TOLERANCE = 1e-2
SINKHORN_SWEEPS = 20_000


def centred_costs(x0: Tensor, x1: Tensor) -> Tensor:
    """|x0_i - x1_j|^2 up to a constant per row and per column, which no plan depends on."""
    precise = torch.float64 if x0[0].numel() <= 64 or x0.dtype == torch.float64 else torch.float32
    first, second = (x.flatten(1).to(precise) for x in (x0, x1))
    return linear(first - first.mean(0), second - second.mean(0)).mul_(-2)


def balance(cost: Tensor, columns: Tensor, epsilon: float, sweeps: int) -> tuple[Tensor, Tensor]:
    """Sinkhorn sweeps from these column potentials. Returns new ones, and the plan times n.

    Potentials live in the log domain and every row and column of the kernel is rescaled to hold a 1, so nothing
    that matters underflows, while a sweep is just two matrix-vector products.
    """
    logits = (columns - cost).div_(epsilon)
    logits -= logits.amax(1, keepdim=True)
    top = logits.amax(0)
    # The floor keeps the products clear of subnormal numbers, which are very slow.
    kernel = logits.sub_(top).clamp_(min=-50).exp_()
    v = top.clamp(min=-10).exp()
    for _ in range(sweeps):
        u = (kernel @ v).reciprocal_()
        v = (u @ kernel).reciprocal_()
    return columns + epsilon * (v.log() - top), kernel.mul_(u[:, None]).mul_(v)


def anneal(cost: Tensor, epsilon: float) -> Tensor:
    """Rough column potentials for `epsilon`, by lowering it from the spread of the costs.

    A plan's cube is the kernel for a third of its epsilon, so only the first level needs the costs.
    """
    current = float(cost[:64].std()) / 3
    if current <= epsilon:
        return cost.new_zeros(len(cost))
    columns, plan = balance(cost, cost.new_zeros(len(cost)), current, 3)
    while (current := current / 3) > epsilon:
        kernel = plan.clamp_(min=1e-7).pow_(3)
        u = kernel.sum(1).reciprocal_()
        v = (u @ kernel).reciprocal_()
        for _ in range(SWEEPS_PER_LEVEL):
            u *= (kernel @ v).mul_(u).pow_(-OVERSHOOT)
            v *= (u @ kernel).mul_(v).pow_(-OVERSHOOT)
        columns += current * v.log()
        if current / 3 > epsilon:
            plan = kernel.mul_(u[:, None]).mul_(v)
    return columns.nan_to_num_(0, 0, 0)  # these only speed up a solver, so any finite ones are right


def require_finite(cost: Tensor) -> None:
    require(cost.sum().isfinite(), "Optimal transport got NaN or infinite costs. Check the data.")


def assignment(cost: Tensor, sharpness: float = 0.0) -> Tensor:
    """The optimal permutation: column j is matched with row result[j].

    Subtracting potentials changes no permutation's rank, and ones from Sinkhorn at `sharpness` times the
    spread of the costs leave SciPy's exact solver little to do.
    """
    from scipy.optimize import linear_sum_assignment

    require_finite(cost)
    reduced = cost.double()
    if sharpness and (spread := float(cost[:64].std())) > 0:
        with torch.inference_mode():  # trims the overhead of its many small operations
            reduced = reduced - anneal(cost.float(), sharpness * spread)
    _, columns = linear_sum_assignment(reduced.cpu().numpy())
    return torch.from_numpy(columns).argsort().to(cost.device)


def entropic_plan(cost: Tensor, epsilon: float, tolerance: float = SINKHORN_TOLERANCE) -> Tensor:
    """The plan that minimises <plan, cost> - epsilon entropy, with marginals right to within `tolerance`."""
    require_finite(cost)
    cost = cost.double()
    columns = anneal(cost, epsilon)
    for _ in range(SINKHORN_SWEEPS // SWEEPS_PER_CHECK):
        columns, plan = balance(cost, columns, epsilon, SWEEPS_PER_CHECK)
        if (plan.sum(1) - 1).abs().max() <= tolerance:
            return plan / len(plan)
    raise UserError(
        f"Sinkhorn didn't converge at a regularisation of {epsilon:.3g} on squared distances. "
        "Raise coupling.regularization, or use its limit, coupling=ot."
    )

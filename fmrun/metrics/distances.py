"""Distances between two sets of vectors, x of shape (n, d) and y of shape (m, d)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fmrun.metrics.estimate import Estimate, subsampled
from fmrun.metrics.neighbours import row_blocks, squared_distances

POINTS_PER_SOLVE = 1000
DIRECTIONS = 128
BANDWIDTHS = (0.05, 0.2, 0.8)  # times the root-mean-square distance between two points of y


def frechet_distance(x: Tensor, y: Tensor) -> Estimate:
    """|mean_x - mean_y|^2 + tr(C_x + C_y - 2 (C_x C_y)^1/2) (Dowson and Landau 1982).

    With C = R^T R, the root's trace is the sum of the singular values of R_x R_y^T. That is real and
    accurate for singular covariances, where a matrix square root is neither.
    """
    (mean_x, root_x), (mean_y, root_y) = _mean_and_root(x), _mean_and_root(y)
    left, singular, right = torch.linalg.svd(root_x @ root_y.T, full_matrices=False)
    spread = root_x.square().sum() + root_y.square().sum() - 2 * singular.sum()
    inverse_root = torch.where(singular > 1e-10 * singular[0], singular.rsqrt(), 0)[:, None]

    def influence(z: Tensor, mean: Tensor, other_mean: Tensor, transport_root: Tensor) -> Tensor:
        """2 c.(mean - other_mean) + c^T (I - T) c for each centred row c, where T maps z's Gaussian to the other."""
        centred = (block - mean for block in row_blocks(z, z.shape[1]))
        shift = 2 * (mean - other_mean)
        return torch.cat([c @ shift + c.square().sum(1) - (c @ transport_root.T).square().sum(1) for c in centred])

    return Estimate.from_influence(
        float(((mean_x - mean_y).square().sum() + spread).clamp(min=0)),
        influence(x, mean_x, mean_y, inverse_root * right @ root_y),
        influence(y, mean_y, mean_x, inverse_root * left.T @ root_x),
    )


def _mean_and_root(x: Tensor) -> tuple[Tensor, Tensor]:
    n, d = x.shape
    # In blocks, because a float64 copy of all of x would triple the memory.
    mean = torch.stack([block.double().sum(0) for block in row_blocks(x, d)]).sum(0) / n
    if n <= d:
        return mean, (x - mean) / math.sqrt(n - 1)
    scatter = mean.new_zeros(d, d)
    for block in row_blocks(x, d):
        centred = block - mean
        scatter.addmm_(centred.T, centred)
    variances, axes = torch.linalg.eigh(scatter / (n - 1))
    return mean, (axes * variances.clamp(min=0).sqrt()).T


def kernel_distance(x: Tensor, y: Tensor) -> Estimate:
    """Squared MMD under k(a, b) = (a.b / d + 1)^3, which is KID on Inception (Binkowski et al. 2018).

    It uses all pairs, and so gives the value that the usual mean over random subsets estimates.
    """
    return _squared_mmd(x, y, lambda a, b: (a @ b.T).div_(x.shape[1]).add_(1).pow_(3))


def gaussian_mmd(x: Tensor, y: Tensor) -> Estimate:
    """Squared MMD under the mean of exp(-|a - b|^2 / 2 s^2) over bandwidths s that depend on y alone."""
    typical = max(2 * float(y.var(0).sum()), torch.finfo(torch.float32).tiny)

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        exponents = squared_distances(a, b).div_(-2 * typical).float()
        # The clamp keeps exp away from denormal results, which are very slow.
        terms = ((exponents / width**2).clamp_(min=-50).exp_() for width in BANDWIDTHS)
        return sum(terms, torch.zeros_like(exponents)) / len(BANDWIDTHS)

    return _squared_mmd(x, y, kernel)


def _squared_mmd(x: Tensor, y: Tensor, kernel: Callable[[Tensor, Tensor], Tensor]) -> Estimate:
    """E k(x, x') + E k(y, y') - 2 E k(x, y), unbiased and so sometimes negative (Gretton et al. 2012)."""

    def within(z: Tensor) -> Tensor:
        """Each row's mean kernel with the other rows."""
        totals, start = z.new_zeros(len(z), dtype=torch.float64), 0
        for block in row_blocks(z, len(z)):
            values = kernel(block, z[start:]).triu_(1).double()
            totals[start : start + len(block)] += values.sum(1)
            totals[start:] += values.sum(0)
            start += len(block)
        return totals / (len(z) - 1)

    rows, y_to_x = [], y.new_zeros(len(y), dtype=torch.float64)
    for block in row_blocks(x, len(y)):
        values = kernel(block, y).double()
        rows.append(values.mean(1))
        y_to_x += values.sum(0) / len(x)
    witness_x, witness_y = within(x) - torch.cat(rows), within(y) - y_to_x
    return Estimate.from_influence(float(witness_x.mean() + witness_y.mean()), 2 * witness_x, 2 * witness_y)


def wasserstein(x: Tensor, y: Tensor, seed: int = 0) -> Estimate:
    """W2 = (min over plans of E |x - y|^2)^1/2, by the network simplex.

    An exact solve is roughly cubic, so sets larger than POINTS_PER_SOLVE are dealt at random into blocks
    and W2^2 is the mean over pairs of blocks. A point's influence is its dual potential.
    """
    import ot  # takes a second, which scoring pictures need not spend

    generator = torch.Generator().manual_seed(seed)
    blocks_x, blocks_y = (
        torch.randperm(len(z), generator=generator).tensor_split(math.ceil(len(z) / POINTS_PER_SOLVE)) for z in (x, y)
    )
    squares = []
    for index in range(max(len(blocks_x), len(blocks_y))):
        a, b = x[blocks_x[index % len(blocks_x)]], y[blocks_y[index % len(blocks_y)]]
        costs = squared_distances(a.double(), b.double()).numpy()
        unit = costs.max() or 1.0  # the solver's tolerances are absolute
        _, log = ot.emd([], [], costs / unit, numItermax=10**8, log=True)
        if log["result_code"] != 1:
            raise RuntimeError(f"The transport problem was not solved: {log['warning']}")
        squares.append(Estimate.from_influence(log["cost"] * unit, log["u"] * unit, log["v"] * unit))
    return Estimate.mean(squares, independent=min(len(blocks_x), len(blocks_y))).root()


def sliced_wasserstein(x: Tensor, y: Tensor, seed: int = 0) -> Estimate:
    """(E_u W2(u.x, u.y)^2)^1/2 over random unit vectors u (Rabin et al. 2011)."""
    directions = np.random.default_rng(seed).normal(size=(x.shape[1], DIRECTIONS))
    directions /= np.linalg.norm(directions, axis=0)
    lines_x, lines_y = (z.double() @ torch.from_numpy(directions) for z in (x, y))
    return subsampled(_wasserstein_on_lines(lines_x, lines_y), _wasserstein_on_lines, lines_x, lines_y)


def _wasserstein_on_lines(x: Tensor, y: Tensor) -> float:
    """On a line, W2^2 is the integral of the squared difference between the two quantile functions."""
    sorted_x, sorted_y = (np.sort(z.T.contiguous().numpy()) for z in (x, y))
    n, m = len(x), len(y)
    steps = np.union1d(np.arange(n) * m, np.arange(m) * n)  # where either function steps, in units of 1/nm
    gaps = sorted_x[:, steps // m] - sorted_y[:, steps // n]
    return math.sqrt((gaps**2 @ np.diff(steps, append=n * m)).mean() / (n * m))

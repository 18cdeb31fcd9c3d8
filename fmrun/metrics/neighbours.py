"""Scores made of nearest neighbours, in blocks so that no (n, m) matrix is ever held."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fmrun.metrics.estimate import Estimate, area_under_curve
from fmrun.progress import Progress

NEIGHBOURS = 3
BLOCK_ENTRIES = {"cpu": 2**19, "accelerator": 2**26}  # a CPU is fastest within its cache


def row_blocks(x: Tensor, columns: int) -> Iterator[Tensor]:
    """`x` in pieces for which a (rows, columns) matrix is small, yet tall enough to multiply efficiently."""
    rows = max(256 if columns <= 2**16 else 32, BLOCK_ENTRIES["cpu" if x.is_cpu else "accelerator"] // columns)
    with Progress("Comparing", len(x)) as progress:
        for block in x.split(rows):
            yield block
            progress.advance(len(block))


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    squares_x, squares_y = (torch.linalg.vector_norm(z, dim=1).square() for z in (x, y))
    return torch.addmm(squares_y, x, y.T, alpha=-2).add_(squares_x[:, None]).clamp_(min=0)


def precision_and_recall(samples: Tensor, real: Tensor) -> tuple[Estimate, Estimate]:
    """The share of samples on the real manifold, and the reverse (Kynkaanniemi et al. 2019).

    A set's manifold is the union of the balls that reach from each point to its third neighbour.
    """
    sample_radii, real_radii = _squared_radii(samples), _squared_radii(real)
    precise, recalled, start = 0, torch.zeros_like(real_radii, dtype=torch.bool), 0
    for block in row_blocks(samples, len(real)):
        distances = squared_distances(block, real)
        precise += int((distances <= real_radii).any(1).sum())
        recalled |= (distances <= sample_radii[start : start + len(block), None]).any(0)
        start += len(block)

    def share(hits: int, points: int, balls: int) -> Estimate:
        binomial = Estimate.share(hits, points)
        return Estimate(binomial, binomial.error * math.sqrt(1 + 2 * points / balls))  # the balls are random too

    return share(precise, len(samples), len(real)), share(int(recalled.sum()), len(real), len(samples))


def memorisation(samples: Tensor, training: Tensor, held_out: Tensor) -> Estimate:
    """P(a training example is nearer to the samples than a held-out one is), with ties counting half.

    Unless the model has memorised them, the two sets are exchangeable, so this is 0.5 whatever their sizes
    and however blurred or collapsed the samples are. It is a membership test's AUC (Chen et al. 2020).
    """
    seen, unseen = (_squared_nearest(real, samples).cpu().numpy() for real in (training, held_out))
    return area_under_curve(seen, unseen)


def _squared_radii(x: Tensor) -> Tensor:
    return _squared_nearest(x, x, rank=NEIGHBOURS + 1)  # each point is its own nearest


def _squared_nearest(x: Tensor, y: Tensor, rank: int = 1) -> Tensor:
    blocks = row_blocks(x, len(y))
    return torch.cat([squared_distances(block, y).topk(rank, largest=False).values[:, -1] for block in blocks])

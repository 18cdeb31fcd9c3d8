"""How far a table's columns, and their pairs, are from the real ones."""

import math

import numpy as np
import torch
from torch import Tensor

COLUMNS_AT_ONCE = 256
FALSE_ALARMS = 0.001  # the chance that real data has any column, or any pair, called off


def column_errors(x: Tensor, y: Tensor) -> Tensor:
    """Each column's Kolmogorov-Smirnov statistic: the largest gap between the shares below a value. Needs no ties."""
    steps = np.concatenate([np.full(len(x), 1 / len(x), np.float32), np.full(len(y), -1 / len(y), np.float32)])
    errors = []
    for parts in zip(x.split(COLUMNS_AT_ONCE, 1), y.split(COLUMNS_AT_ONCE, 1), strict=True):
        order = torch.cat(parts).T.contiguous().numpy().argsort()
        errors.append(np.abs(steps[order].cumsum(1)).max(1))
    return torch.from_numpy(np.concatenate(errors))


def pair_errors(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """For each column, the largest error in its rank correlation with another, and which other that is."""
    ranks_x, ranks_y = _unit_ranks(x), _unit_ranks(y)
    worst = [
        (part_x @ ranks_x.T - part_y @ ranks_y.T).abs_().max(1)
        for part_x, part_y in zip(ranks_x.split(COLUMNS_AT_ONCE), ranks_y.split(COLUMNS_AT_ONCE), strict=True)
    ]
    return torch.cat([each.values for each in worst]), torch.cat([each.indices for each in worst])


def _unit_ranks(x: Tensor) -> Tensor:
    order = torch.from_numpy(x.T.contiguous().numpy().argsort())
    centred = torch.arange(len(x)) - (len(x) - 1) / 2
    return torch.empty(order.shape).scatter_(1, order, (centred / centred.norm()).expand(order.shape))


def chance_column_error(n: int, m: int, columns: int) -> float:
    """What no column exceeds, but for FALSE_ALARMS of the time, between two sets of real rows."""
    return math.sqrt(math.log(2 * columns / FALSE_ALARMS) / 2 * (1 / n + 1 / m))


def chance_pair_error(n: int, m: int, columns: int) -> float:
    """The same for pairs."""
    return math.sqrt(2 * math.log(columns**2 / FALSE_ALARMS) * (1 / n + 1 / m))

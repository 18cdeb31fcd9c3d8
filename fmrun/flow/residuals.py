"""A condition may say where to expect its example. The flow then draws only the residual, (x - offset) / scale.

`offset` and `scale` are entries of `cond`, shaped like x. A scale of 0 marks a coordinate that is given and not drawn.
"""

import torch
from torch import Tensor


def to_residual(x: Tensor, cond: dict[str, Tensor]) -> Tensor:
    if "scale" not in cond:
        return x
    return torch.where(cond["scale"] > 0, (x - cond["offset"]) / cond["scale"], 0)


def from_residual(residual: Tensor, cond: dict[str, Tensor]) -> Tensor:
    return cond["offset"] + cond["scale"] * residual if "scale" in cond else residual


def where_drawn(x: Tensor, cond: dict[str, Tensor]) -> Tensor:
    """x, with zeros at the coordinates that are given."""
    return x * (cond["scale"] > 0) if "scale" in cond else x

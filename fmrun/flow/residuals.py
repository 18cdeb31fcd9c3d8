"""A condition may say where to expect its example. The flow then draws only the residual, (x - offset) / scale.

`offset` and `scale` are entries of `cond`, shaped like x. A scale of 0 marks a coordinate that is given and not drawn.
"""

from collections.abc import Callable

from torch import Tensor


def to_residual(x: Tensor, cond: dict[str, Tensor]) -> Tensor:
    if "scale" not in cond:
        return x
    drawn = cond["scale"] > 0
    return drawn * (x - cond["offset"]) / cond["scale"].where(drawn, 1)  # a division by 0 would spoil the gradient


def from_residual(residual: Tensor, cond: dict[str, Tensor]) -> Tensor:
    return cond["offset"] + cond["scale"] * residual if "scale" in cond else residual


def clamped_residual(residual: Tensor, cond: dict[str, Tensor], clamp: Callable[[Tensor], Tensor]) -> Tensor:
    """`clamp` is to the range of whole examples."""
    return to_residual(clamp(from_residual(residual, cond)), cond)


def moved_with_example(cond: dict[str, Tensor], move: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
    """An augmentation's move of all that is laid over the example. A regression on a vector stays where it is."""
    laid_over = ("source", "channels", "offset", "scale") if "channels" in cond else ("source",)
    return {name: move(value) if name in laid_over else value for name, value in cond.items()}


def where_drawn(x: Tensor, cond: dict[str, Tensor]) -> Tensor:
    """x, with zeros at the coordinates that are given."""
    return x * (cond["scale"] > 0) if "scale" in cond else x

"""A network that may also draw the picture outright.

With the preconditioning's skip connection alone, a network must cancel its input's noise exactly to draw a flat area.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Flow, scaled
from fmrun.flow.residuals import clamped_residual
from fmrun.flow.targets import Point

OUTPUTS = 3  # of the network: the usual one, a gate, and a picture
GATE_SLOPE, GATE_BIAS = 2.0, -3.0  # the gate starts nearly shut
LATEST = 0.99  # beyond, the picture's errors would be multiplied by over 100


@dataclass(frozen=True, eq=False)
class Blended:
    """`flow`'s network as a plain one. At each pixel, the gate takes the estimate of x1 towards the picture."""

    flow: Flow
    clamp: Callable[[Tensor], Tensor]  # to the data's range, so that pure black and white need no precision

    def __call__(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        usual, gate, picture = self.flow.net(x, t, cond).to(x.dtype).chunk(OUTPUTS, 1)
        point = Point(self.flow.interpolant, t.double().clamp(max=LATEST))
        skip, out = self.flow.scalings(point, point.data)
        if "scale" not in cond or "channels" in cond:  # under `augment`, only such an offset has moved with its example
            picture = clamped_residual(picture, cond, self.clamp)
        outright = scaled(self.sign / out, picture - scaled(skip / self.flow.gain(point), x))
        return torch.lerp(usual, outright, torch.sigmoid(GATE_SLOPE * gate + GATE_BIAS))

    @cached_property
    def sign(self) -> float:
        """Preconditioned, every target asks the network for the same output as x1 does, or for its negative."""
        point = Point(self.flow.interpolant, torch.tensor(0.5, dtype=torch.float64))
        return float(point.conversion(point.data, point.weights(self.flow.target))[1].sign())

"""Any path as the linear one, by the change of time and scale that keeps b / s.

y = x / (b + s) moves with velocity x1 - e in the time tau = b / (b + s). Euler steps in y are DDIM.
"""

import torch
from torch import Tensor, nn

from fmrun.flow.flow import Cond, Flow, scaled
from fmrun.flow.interpolants import Interpolant, Linear, probe_times
from fmrun.flow.targets import Point


def linear_time(interpolant: Interpolant, t: Tensor) -> Tensor:
    point = Point(interpolant, t)
    return point.b / (point.b + point.s)


def linear_scale(interpolant: Interpolant, t: Tensor) -> Tensor:
    point = Point(interpolant, t)
    return point.b + point.s


class PathTime:
    """The inverse of `linear_time`, by interpolation in a table."""

    def __init__(self, interpolant: Interpolant) -> None:
        knots = probe_times()[None, None]
        self.t = nn.functional.interpolate(knots, size=2**15 + 1, mode="linear", align_corners=True).flatten()
        self.tau = linear_time(interpolant, self.t)

    def __call__(self, tau: Tensor) -> Tensor:
        self.t, self.tau = self.t.to(tau.device), self.tau.to(tau.device)
        tau = tau.double()
        right = torch.searchsorted(self.tau, tau.detach().contiguous()).clamp(1, len(self.t) - 1)
        share = (tau - self.tau[right - 1]) / (self.tau[right] - self.tau[right - 1]).clamp(min=1e-18)
        return torch.lerp(self.t[right - 1], self.t[right], share.clamp(0, 1))


class Straightened:
    """A flow as a network that predicts the linear path's velocity.

    `floor` is the linear time that the flow is asked about at time 0. A student of a raw noise predictor needs
    one, because near 0 that predictor's error is multiplied by s / b.
    """

    def __init__(self, flow: Flow, floor: float = 0.0) -> None:
        self.flow, self.floor = flow, floor
        self.path_time = PathTime(flow.interpolant)

    def __call__(self, y: Tensor, tau: Tensor, cond: Cond) -> Tensor:
        if not self.flow.converts:
            # No change of variables exists; the flow's own velocity is still a student's best start.
            return self.flow.predict(y, tau, cond)
        point = self.flow.point(self.path_time(self.floor + (1 - self.floor) * tau))
        x = scaled(point.b + point.s, y)
        return self.flow.read(x, point, self.flow.outputs(x, point, cond)[0], point.data - point.noise)


def on_linear_path(flow: Flow, floor: float = 0.0) -> Flow:
    is_linear = isinstance(flow.interpolant, Linear) and not flow.interpolant.sigma_min and flow.target == "velocity"
    return flow if is_linear else Flow(Straightened(flow, floor), Linear(), gaussian=flow.gaussian)

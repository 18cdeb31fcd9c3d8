"""A network, a path and a target make a flow: a loss to train and a field to integrate."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.flow.interpolants import Interpolant
from fmrun.flow.noise import log_normal
from fmrun.flow.residuals import where_drawn
from fmrun.flow.targets import WEIGHTINGS, Point, Target, gains_signal, safe_interval
from fmrun.hardware import exact_float32
from fmrun.vocabulary import Penalty, Weighting

Cond = dict[str, Tensor]
Network = Callable[[Tensor, Tensor, Cond], Tensor]


def no_network(x: Tensor, t: Tensor, cond: Cond) -> Tensor:
    """For a flow that is built only to be asked about its path and target."""
    return x


def scaled(coefficient: Tensor, x: Tensor) -> Tensor:
    """x times one number, or times one number per example."""
    if coefficient.ndim:
        coefficient = coefficient.to(x.dtype).view(-1, *[1] * (x.ndim - 1))
    return coefficient * x


def mix(weights: Tensor, ends: list[Tensor]) -> Tensor:
    """The sum of (x0, x1, z) with these weights."""
    first, *others = map(scaled, weights, ends, strict=False)
    return sum(others, first)


@dataclass(frozen=True, eq=False)
class Flow:
    """Predicts y = skip x + out net(gain x, t, cond), where y is the target's mean given x_t = x.

    With `variances`, those of x0 and x1, the three scalings give the network's input and output unit variance
    (as in Karras et al., arXiv 2206.00364, here for any path and target). Without, the network predicts y.
    `gaussian` says that x0 is standard normal and independent of x1, which OT, reflow or another source undo.
    """

    net: Network
    interpolant: Interpolant
    target: Target = "velocity"
    gaussian: bool = True
    variances: tuple[float, float] | None = None
    weighting: Weighting = "target"
    penalty: Penalty = "squared"
    bfloat16: bool = False
    jumps: bool = False  # whether one evaluation must carry the noise all the way, as a flow map's does

    def __post_init__(self) -> None:
        require(
            self.target != "score" or self.gaussian,
            "target=score needs coupling=independent and source=gaussian: with other pairs, "
            "-noise / s is not the score. Use target=velocity.",
        )
        if self.target != "velocity":
            self.require_conversions(f"target={self.target}")
        if self.weighting in ("velocity", "min_snr"):
            self.require_conversions(f"weighting={self.weighting}")

    @property
    def heads(self) -> int:
        """A second head predicts z where that is the only way to the score."""
        return 2 if self.interpolant.noisy and not self.gaussian else 1

    @cached_property
    def converts(self) -> bool:
        return self.heads == 1 and gains_signal(self.interpolant)

    @cached_property
    def interval(self) -> tuple[float, float]:
        return safe_interval(self.interpolant, self.target)

    def with_network(self, net: Network) -> Flow:
        """Unlike `dataclasses.replace`, this keeps what has been worked out about the path."""
        flow = copy.copy(self)
        vars(flow).update(net=net, converts=self.converts, interval=self.interval)
        return flow

    def as_subclass[Sub: Flow](self, kind: type[Sub], **own_fields: Any) -> Sub:
        return kind(**{field.name: getattr(self, field.name) for field in fields(Flow)}, **own_fields)

    def require_conversions(self, option: str) -> None:
        require(
            self.heads == 1,
            f"{option} needs coupling=independent and source=gaussian on a noisy path: "
            "with other pairs, the velocity converts to and from nothing else.",
        )
        require(self.converts, f"{option} needs a path on which b / sqrt(a^2 + g^2) rises throughout.")

    def require_score(self, option: str) -> None:
        require(
            self.gaussian or self.heads == 2,
            f"{option} needs the score, which a model doesn't know after OT, reflow or another source "
            "unless its path is noisy. Train with interpolant=bridge, or use an ODE solver.",
        )
        if self.gaussian:
            self.require_conversions(option)

    def loss(self, x0: Tensor, x1: Tensor, t: Tensor, cond: Cond, z: Tensor | None = None) -> Tensor:
        """The conditional flow matching loss. Times (n,) in [0, 1] are squeezed into the safe interval."""
        return self.loss_per_example(x0, x1, t, cond, z).mean()

    def loss_per_example(self, x0: Tensor, x1: Tensor, t: Tensor, cond: Cond, z: Tensor | None = None) -> Tensor:
        point, ends, x_t = self._noised(x0, x1, t, z)
        return self._errors(self.outputs(x_t, point, cond), point, ends, cond)

    def _noised(self, x0: Tensor, x1: Tensor, t: Tensor, z: Tensor | None) -> tuple[Point, list[Tensor], Tensor]:
        """The path at these times, its ends (x0, x1, z), and x_t."""
        start, end = self.interval
        point, ends = Point(self.interpolant, start + (end - start) * t.double()), self._ends(x0, x1, z)
        return point, ends, mix(point.x_t, ends)

    def _errors(self, outputs: Sequence[Tensor], point: Point, ends: list[Tensor], cond: Cond) -> Tensor:
        losses = []
        for head, (output, target) in enumerate(zip(outputs, self._targets(point), strict=True)):
            skip, out = self.scalings(point, target)
            # (target - skip x_t) / out, worked out on the float64 weights, where the difference loses no digits.
            ideal_output = mix((target - skip * point.x_t) / out, ends)
            error = where_drawn(output - ideal_output, cond).square().flatten(1).mean(1)
            if head == 0:
                error = error * (out**2 * WEIGHTINGS[self.weighting](point, self.target, out)).to(error.dtype)
            losses.append(self._penalised(error))
        return sum(losses[1:], losses[0])

    def _penalised(self, squared_error: Tensor) -> Tensor:
        """As it is, or as the pseudo-Huber loss."""
        return squared_error if self.penalty == "squared" else (squared_error + 1e-4).sqrt()

    def interpolate(self, x0: Tensor, x1: Tensor, t: Tensor, z: Tensor | None = None) -> Tensor:
        """x_t = a x0 + b x1 + g z."""
        return mix(self.point(t).x_t, self._ends(x0, x1, z))

    def log_source(self, x0: Tensor) -> Tensor:
        """The source's log-density, as a term for each coordinate."""
        return log_normal(x0)

    def point(self, t: Tensor) -> Point:
        return Point(self.interpolant, t.double().clamp(*self.interval))

    def predict(self, x: Tensor, t: Tensor, cond: Cond, target: Target = "velocity") -> Tensor:
        """Any target's mean given x_t = x, at one time or at a time per example."""
        point = self.point(t)
        if target == "score":
            _, noise, level = self.velocity_and_noise(x, t, cond)
            return scaled(-1 / level, noise)
        output = self.outputs(x, point, cond)[0]
        return self.read(x, point, output, None if target == self.target else point.weights(target))

    def mean_velocity(self, x: Tensor, s: Tensor, t: Tensor, cond: Cond) -> Tensor:
        """A flow map's u, which takes x at time s to x + (t - s) u at time t."""
        return self.predict(x, s, cond | {"span": (t - s).to(x, non_blocking=x.is_cuda).expand(len(x))})

    def velocity_and_noise(self, x: Tensor, t: Tensor, cond: Cond) -> tuple[Tensor, Tensor, Tensor]:
        """(velocity, noise, level) in one pass, where the score is -noise / level."""
        self.require_score("The score")
        point = self.point(t)
        outputs = self.outputs(x, point, cond)
        if self.heads == 1:
            velocity, noise = (self.read(x, point, outputs[0], w) for w in (point.velocity, point.noise))
            return velocity, noise, point.s
        skip, out = self.scalings(point, point.z)
        return self.read(x, point, outputs[0]), scaled(skip, x) + scaled(out, outputs[1]), point.g

    def outputs(self, x: Tensor, point: Point, cond: Cond) -> tuple[Tensor, ...]:
        """The network's raw heads at x_t = x."""
        x = where_drawn(self.network_input(x, point), cond).contiguous()
        t = point.t.to(x, non_blocking=x.is_cuda).expand(len(x))
        with torch.autocast(x.device.type, torch.bfloat16) if self.bfloat16 else exact_float32(x.device):
            return self.net(x, t, cond).to(x.dtype).chunk(self.heads, 1)

    def network_input(self, x: Tensor, point: Point) -> Tensor:
        return scaled(self.gain(point), x)

    def read(self, x: Tensor, point: Point, output: Tensor, wanted: Tensor | None = None) -> Tensor:
        """The target's mean from the first head, or the mean of other weights on (x0, x1, z)."""
        known = point.weights(self.target)
        skip, out = self.scalings(point, known)
        if wanted is not None:
            self.require_conversions("Converting a prediction")
            alpha, beta = point.conversion(known, wanted)
            skip, out = alpha + beta * skip, beta * out
        return scaled(skip, x) + scaled(out, output)

    def _ends(self, x0: Tensor, x1: Tensor, z: Tensor | None) -> list[Tensor]:
        if not self.interpolant.noisy:
            return [x0, x1]
        return [x0, x1, torch.randn_like(x1) if z is None else z]

    def _targets(self, point: Point) -> list[Tensor]:
        first = point.weights(self.target)
        return [first] if self.heads == 1 else [first, point.z]

    def _covariance(self, first: Tensor, second: Tensor) -> Tensor:
        assert self.variances
        source, data, noise = first * second
        return self.variances[0] * source + self.variances[1] * data + noise

    def gain(self, point: Point) -> Tensor:
        return self._covariance(point.x_t, point.x_t).rsqrt() if self.variances else torch.ones_like(point.t)

    def scalings(self, point: Point, weights: Tensor) -> tuple[Tensor, Tensor]:
        """(skip, out): the best linear guess of the target from x_t, and the deviation that remains."""
        if not self.variances:
            return torch.zeros_like(point.t), torch.ones_like(point.t)
        skip = self._covariance(weights, point.x_t) / self._covariance(point.x_t, point.x_t)
        rest = weights - skip * point.x_t
        return skip, (self._covariance(rest, rest) + 1e-24).sqrt()

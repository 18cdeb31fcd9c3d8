"""Guides change a network as it is sampled. The built-in ones are classifier-free guidance (CFG) and autoguidance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Network


class Guide(Protocol):
    """Built from its own settings, and from `scale` and `interval` if it takes those."""

    @property
    def key(self) -> list[object]:
        """Plain values that tell it from other guides, for fitted solvers. Empty if it changes nothing."""
        return [type(self).__name__, vars(self)]

    @property
    def needs_null_condition(self) -> bool:
        """Whether it asks the network for its unconditional prediction too."""
        return False

    def wrap(self, net: Network) -> Network: ...

    def with_own_networks(self, change: Callable[[Network], Network]) -> Guide:
        """With a change to any networks that it brings along, so that their passes can be counted."""
        return self


@dataclass(frozen=True)
class ClassifierFree(Guide):
    """CFG (Ho and Salimans, arXiv 2207.12598), within an interval of times (arXiv 2404.07724)."""

    scale: float = 1.0
    interval: tuple[float, float] = (0.0, 1.0)

    @property
    def key(self) -> list[object]:
        return [] if self.scale == 1 else [float(self.scale), *map(float, self.interval)]

    @property
    def needs_null_condition(self) -> bool:
        return self.scale != 1

    def wrap(self, net: Network) -> Network:
        return Guided(net, self.scale, self.interval)


UNGUIDED = ClassifierFree()


@dataclass(frozen=True)
class Guided:
    """The network null + scale (conditional - null). Every target is affine in it, so this guides them all."""

    net: Network
    scale: float
    interval: tuple[float, float] = (0.0, 1.0)

    def __call__(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        if self.scale == 1 or not any_within(t, self.interval):
            return self.net(x, t, cond)
        both = {key: torch.cat([value, value]) for key, value in cond.items()}
        both["keep"] = torch.arange(2 * len(x), device=x.device) < len(x)
        conditional, null = self.net(torch.cat([x, x]), torch.cat([t, t]), both).to(x.dtype).chunk(2)
        scale = weight_within(t, self.interval, self.scale, x.ndim)
        return null + scale * (conditional - null)


@dataclass(frozen=True)
class Autoguidance(Guide):
    """weak + weight (net - weak), where `weak` is a worse model of the same thing (Karras et al., arXiv 2406.02507).

    Any other guide, such as CFG, applies to the good network first.
    """

    weak: Network
    weight: float
    interval: tuple[float, float] = (0.0, 1.0)
    inner: Guide = UNGUIDED
    name: str = "early"  # tells one weak model from another

    @property
    def key(self) -> list[object]:
        return [*self.inner.key, self.name, float(self.weight), *map(float, self.interval)]

    @property
    def needs_null_condition(self) -> bool:
        return self.inner.needs_null_condition

    def wrap(self, net: Network) -> Network:
        good = self.inner.wrap(net)

        def guided(x: Tensor, t: Tensor, cond: Cond) -> Tensor:
            if not any_within(t, self.interval):
                return good(x, t, cond)
            weight = weight_within(t, self.interval, self.weight, x.ndim).to(x.dtype)
            return torch.lerp(self.weak(x, t, cond).to(x.dtype), good(x, t, cond).to(x.dtype), weight)

        return guided

    def with_own_networks(self, change: Callable[[Network], Network]) -> Guide:
        return replace(self, weak=change(self.weak), inner=self.inner.with_own_networks(change))


def any_within(t: Tensor, interval: tuple[float, float]) -> bool:
    """The whole of [0, 1] is settled without reading t, which would make the host wait for a GPU."""
    start, end = interval
    return (start <= 0 and end >= 1) or bool(((start <= t) & (t <= end)).any())


def weight_within(t: Tensor, interval: tuple[float, float], weight: float, ndim: int) -> Tensor:
    """Each example's guidance weight, which is 1 outside the interval, shaped to multiply a batch."""
    start, end = interval
    return torch.where((start <= t) & (t <= end), weight, 1.0).view(-1, *[1] * (ndim - 1))

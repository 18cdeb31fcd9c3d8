"""Classifier-free guidance (Ho and Salimans, arXiv 2207.12598), within an interval (arXiv 2404.07724)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Network


@dataclass
class Guided:
    """The network null + scale (conditional - null). Every target is affine in it, so this guides them all."""

    net: Network
    scale: float
    interval: tuple[float, float] = (0.0, 1.0)
    passes: int = 0

    def __call__(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        start, end = self.interval
        everywhere = start <= 0 and end >= 1
        if self.scale == 1 or not (everywhere or ((start <= t) & (t <= end)).any()):
            self.passes += 1
            return self.net(x, t, cond)
        self.passes += 2
        both = {key: torch.cat([value, value]) for key, value in cond.items()}
        both["keep"] = torch.arange(2 * len(x), device=x.device) < len(x)
        conditional, null = self.net(torch.cat([x, x]), torch.cat([t, t]), both).to(x.dtype).chunk(2)
        scale = torch.where((start <= t) & (t <= end), self.scale, 1.0).view(-1, *[1] * (x.ndim - 1))
        return null + scale * (conditional - null)

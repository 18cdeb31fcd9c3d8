"""The exponential moving average (EMA) of a network's weights, which is what gets sampled."""

import torch
from torch import nn


class EMA:
    """With a power-function profile (Karras et al., arXiv 2312.02696), which spans the same share of any run."""

    def __init__(self, trained: nn.Module, twin: nn.Module, power: float) -> None:
        """`twin` is a copy of the network, which becomes the average."""
        self.trained, self.power = trained, power
        self.network = twin.eval().requires_grad_(False)
        pairs = zip(self.network.parameters(), trained.parameters(), strict=True)
        self.averages, self.weights = map(list, zip(*(pair for pair in pairs if pair[1].requires_grad), strict=True))
        stored = trained.state_dict().keys()
        self.buffers = [name for name, _ in trained.named_buffers() if name in stored]

    @torch.no_grad()
    def update(self, step: int) -> None:
        decay = (1 - 1 / step) ** (1 + self.power)
        torch._foreach_lerp_(self.averages, self.weights, 1 - decay)
        for name in self.buffers:  # such as BatchNorm's statistics, which are running averages already
            self.network.get_buffer(name).copy_(self.trained.get_buffer(name))

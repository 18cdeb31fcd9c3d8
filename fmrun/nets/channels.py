"""A condition that is itself a grid, such as another picture, enters any network as more channels."""

import torch
from torch import Tensor, nn

from fmrun.flow.flow import Cond


class WithChannels(nn.Module):
    """Joins cond[name] (n, `extra`, ...) to x, for a network that was built for both. The null is zeros."""

    def __init__(self, network: nn.Module, extra: int, name: str = "channels", is_withheld: bool = True) -> None:
        super().__init__()
        self.network, self.extra, self.name, self.is_withheld = network, extra, name, is_withheld
        self.options = getattr(network, "options", {})

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        given = cond[self.name].to(x) if self.name in cond else x.new_zeros(len(x), self.extra, *x.shape[2:])
        if "keep" in cond and self.is_withheld:
            given = given * cond["keep"].view(-1, *[1] * (x.ndim - 1))
        rest = {name: value for name, value in cond.items() if name != self.name}
        heads = self.network(torch.cat([x, given], 1), t, rest).unflatten(1, (-1, x.shape[1] + self.extra))
        return heads[:, :, : x.shape[1]].flatten(1, 2)

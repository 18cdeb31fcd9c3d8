"""A condition that is itself a grid, such as another picture, enters any network as more channels."""

import torch
from torch import Tensor, nn

from fmrun.flow.flow import Cond


class WithChannels(nn.Module):
    """Joins cond["channels"] (n, `extra`, ...) to x, for a network that was built for both. The null is zeros."""

    def __init__(self, network: nn.Module, extra: int) -> None:
        super().__init__()
        self.network, self.extra = network, extra
        self.options = getattr(network, "options", {})

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        given = cond["channels"].to(x) if "channels" in cond else x.new_zeros(len(x), self.extra, *x.shape[2:])
        if "keep" in cond:
            given = given * cond["keep"].view(-1, *[1] * (x.ndim - 1))
        rest = {name: value for name, value in cond.items() if name != "channels"}
        heads = self.network(torch.cat([x, given], 1), t, rest).unflatten(1, (-1, x.shape[1] + self.extra))
        return heads[:, :, : x.shape[1]].flatten(1, 2)

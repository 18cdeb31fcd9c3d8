"""shard=true: each process holds a share of the rows of every weight, through torch's FSDP.

The functions on tensors take plain ones too, so the rest of training is written once.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from fmrun.world import World


def shard(network: nn.Module, world: World) -> None:
    """In place. A pass then gathers the weights of one block at a time."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(world.device.type, (world.size,))
    for weight in network.parameters():
        weight.data = weight.data.contiguous()
    for module in (*blocks_of(network), network):
        # The root too lets go of what it gathered, or the EMA would be updated behind a stale copy.
        fully_shard(module, mesh=mesh, reshard_after_forward=True)


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """The members of its outermost lists."""
    for child in module.children():
        is_block = isinstance(module, nn.ModuleList) and not isinstance(child, nn.ModuleList | nn.ModuleDict)
        yield from [child] if is_block else blocks_of(child)


def is_sharded(x: Any) -> bool:
    return hasattr(x, "full_tensor")  # importing DTensor would slow every start


def whole(x: Any) -> Tensor:
    """All processes must ask together."""
    return x.full_tensor() if is_sharded(x) else x


def local(x: Any) -> Tensor:
    return x.to_local() if is_sharded(x) else x


def own_rows(weight: Any, values: Tensor) -> Tensor:
    """Those of `values` that belong to this process's rows of the weight."""
    if not is_sharded(weight):
        return values
    rows, rank = -(-len(values) // weight.device_mesh.size()), weight.device_mesh.get_local_rank()
    return values[rank * rows : (rank + 1) * rows]


@torch.no_grad()
def laid_out_as(weight: Tensor, values: Tensor) -> Tensor:
    """A copy with the weight's device, memory order and sharding."""
    result = torch.empty_like(weight)
    local(result).copy_(own_rows(weight, values))
    return result


def load_weights(module: nn.Module, stored: dict[str, Tensor]) -> None:
    own = module.state_dict()
    module.load_state_dict(
        {name: laid_out_as(own[name], value) if is_sharded(own.get(name)) else value for name, value in stored.items()}
    )


class EmptyNetwork:
    """A network without its weights. One that is sharded can't be copied, nor run by some processes alone."""

    def __init__(self, network: nn.Module) -> None:
        self.network = with_weights(network, lambda name, weight: torch.empty_like(weight, device="meta"))

    @torch.no_grad()
    def filled_from(self, sharded: nn.Module) -> nn.Module:
        def gathered(name: str, blank: Tensor) -> Tensor:
            weight = whole(sharded.get_parameter(name))
            return torch.empty_like(blank, device=weight.device).copy_(weight)

        return with_weights(self.network, gathered, dict(sharded.named_buffers())).eval()


def with_weights(
    network: nn.Module, make: Callable[[str, Tensor], Tensor], buffers: dict[str, Tensor] | None = None
) -> nn.Module:
    """A copy that has other weights, and shares these buffers or else the network's own."""
    swaps: dict[int, Any] = {id(value): (buffers or {}).get(name, value) for name, value in network.named_buffers()}
    for name, weight in network.named_parameters():
        swaps[id(weight)] = nn.Parameter(make(name, weight), weight.requires_grad)
    return copy.deepcopy(network, swaps)

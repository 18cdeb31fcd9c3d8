"""What an objective is given, and what it owns."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from fmrun.flow.choice import SolverRequest
from fmrun.flow.flow import Cond, Flow
from fmrun.flow.sampler import Sampler

# (shape, stream) -> standard normal (n, *shape), whose row depends on the seed, the example and the stream alone.
Noise = Callable[[tuple[int, ...], int], Tensor]


class Batch(NamedTuple):
    """In model space, and coupled: row i of x0 is the source point of row i of x1."""

    x0: Tensor
    x1: Tensor
    t: Tensor  # (n,), from the distribution that `time` names
    z: Tensor | None  # the path's own noise, if it has any
    cond: Cond
    uniform: Tensor | None = None  # (n, 2) in [0, 1), for draws that mustn't depend on the number of devices

    def map(self, change: Callable[[Tensor], Tensor]) -> Batch:
        z, uniform = (None if value is None else change(value) for value in (self.z, self.uniform))
        cond = {name: change(value) for name, value in self.cond.items()}
        return Batch(change(self.x0), change(self.x1), change(self.t), z, cond, uniform)

    def part(self, rows: slice) -> Batch:
        return self.map(lambda value: value[rows])

    def split(self, size: int | None) -> list[Batch]:
        if size is None or size >= len(self.t):
            return [self]
        return [self.part(slice(start, start + size)) for start in range(0, len(self.t), size)]


class Flows(NamedTuple):
    """Only the first has gradients."""

    trained: Flow
    ema: Flow
    teacher: Flow | None = None  # with its guidance, and on the linear path


class Objective(Protocol):
    """Built from its settings, and from the `modality` and an example's `shape` in model space if it takes those.

    If it is an nn.Module, its parameters are optimised and stored beside the network's.
    """

    nfe: int | None  # the only NFE that its models support, if there is just one
    why_no_flow: str | None  # None if they have a velocity field, which inverting, likelihood and reflow need
    why_not_flat: str | None = None  # None if their points can be added, as fitted solvers and students do
    two_times: bool = False  # whether its network also takes cond["span"]
    passes: int = 1  # of a network, whose activations its losses hold at once
    lr_factor: float = 1.0  # the learning rate of its own weights, over the network's
    made_for: str | None = None  # the only data that it can train on, as in "dataset=sequences"
    replayable: bool = False  # whether a CUDA graph can hold its losses

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        """Means over the batch, by name. Their sum is minimised."""

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        """How to sample its models. `spread` is the data's deviation along its first principal axis."""


@runtime_checkable
class OwnDensity(Protocol):
    """An objective whose models' likelihood isn't that of an ODE."""

    density_remark: str  # what each value is, if it isn't the exact log-density

    def log_density(self, flow: Flow, x1: Tensor, cond: Cond, noise: Noise) -> Tensor:
        """(n,), in nats and in model space."""

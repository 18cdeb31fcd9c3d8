"""A velocity in the data's own time, for condition=snapshots, which says where individuals are and how they move."""

from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor

from fmrun.errors import require
from fmrun.flow.choice import SolverRequest, choose_sampler
from fmrun.flow.flow import Flow, scaled
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.flow.solvers import EulerMaruyama, Field, Solver, States
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.objectives.objective import Batch, Flows


class Dynamics(FlowMatching):
    why_no_flow = "this model goes from one snapshot to another, not from a source to the data."

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        cond = batch.cond
        x = cond["state"] + scaled(cond["blur"], batch.x0)
        return {"flow_matching": (flows.trained.predict(x, cond["clock"], {}) - cond["velocity"]).square().mean()}

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        sampler = choose_sampler(request, flow, spread=1)  # no time needs more steps than another
        require(
            not (sampler.straighten or request.grid == "logsnr" or isinstance(sampler.solver, EulerMaruyama)),
            "A flow through snapshots has no noise, which solver=sde, straighten=true and grid=logsnr need.",
        )
        return replace(sampler, solver=BetweenTimes(sampler.solver))


@dataclass(frozen=True)
class BetweenTimes:
    """Takes each example from its cond["clock"] through its cond["duration"], as the grid goes from 0 to 1."""

    solver: Solver

    @property
    def evaluations(self) -> int | None:
        return self.solver.evaluations

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        start, duration = (cast(FlowField, field).cond[name] for name in ("clock", "duration"))
        return self.solver(lambda x, t: scaled(duration, field(x, start + float(t) * duration)), x, grid)

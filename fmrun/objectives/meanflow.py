"""MeanFlow (Geng et al., arXiv 2505.13447): a flow map, which jumps from any time s to any later t."""

from dataclasses import replace

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.flow.choice import DEFAULT_NFE, SolverRequest, with_shift
from fmrun.flow.flow import Cond, Flow, scaled
from fmrun.flow.residuals import where_drawn
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Jumps
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.objectives.objective import Batch, Flows
from fmrun.options import default

TIME_MARGIN = 0.15  # times are drawn from beyond [0, 1] and clamped, since samplers start and stop exactly at its ends
EQUAL_TIMES_SHARE = 0.4  # of examples with s = t, when there is a teacher. All other targets build on those
LOSS_WEIGHT = 0.2  # of the map's loss, beside flow matching, on whose velocity the map depends


class MeanFlow(FlowMatching):
    """The mean velocity u(x, s, t) obeys u = v + (t - s) du/ds, where du/ds is taken along the flow.

    v is a teacher's velocity. From scratch it is the EMA's own, which flow matching trains at s = t.
    """

    two_times, passes = True, 2
    replayable = False  # it rewinds the random numbers

    def __init__(self, difference: float = default("objective", "meanflow", "difference")) -> None:
        super().__init__()
        require(0 < difference < 0.5, f"objective.difference={difference} must lie in (0, 0.5).")
        self.difference = difference

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        flow, cond = flows.trained, batch.cond
        assert batch.uniform is not None
        s, t = ((1 + 2 * TIME_MARGIN) * batch.uniform - TIME_MARGIN).clamp(0, 1).aminmax(dim=1)
        if flows.teacher:
            t = torch.where(batch.t < EQUAL_TIMES_SHARE, s, t)
        x_s = flow.interpolate(batch.x0, batch.x1, s, batch.z)
        with torch.no_grad():
            v = (flows.teacher or flows.ema).predict(x_s, s, cond)
            target = v + scaled(t - s, self.derivative(flow, x_s, s, t, v, cond))
        errors = where_drawn(flow.mean_velocity(x_s, s, t, cond) - target, cond).square().flatten(1).mean(1)
        # The target leans on the network itself, so a large error is more likely the target's fault.
        losses = {"flow_map": LOSS_WEIGHT * (errors / (errors.detach() + 1e-3).sqrt()).mean()}
        return losses if flows.teacher else super().losses(batch, flows) | losses

    def derivative(self, flow: Flow, x: Tensor, s: Tensor, t: Tensor, v: Tensor, cond: Cond) -> Tensor:
        """du/ds by a central difference (arXiv 2509.04394). Fused attention and compiled code have no forward mode."""
        before, after = (s - self.difference).clamp(min=0), (s + self.difference).clamp(max=1)

        def u_at(time: Tensor) -> Tensor:
            with torch.random.fork_rng([x.device] if x.is_cuda else []):  # every pass gets the same dropout
                return flow.mean_velocity(x + scaled(time - s, v), time, t, cond)

        return scaled(1 / (after - before), u_at(after) - u_at(before))

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        """A solver that is named integrates the velocity at s = t, as for any flow."""
        if request.solver != {"name": "auto"} or request.straighten:
            return super().sampler(request, flow, spread)
        grid, shift = request.grid or "uniform", request.shift or 1.0
        sampler = Sampler.spending(request.nfe or DEFAULT_NFE, flow, Jumps(), grid, shift)
        return replace(sampler, description=with_shift(f"flow map, {grid} grid", shift))

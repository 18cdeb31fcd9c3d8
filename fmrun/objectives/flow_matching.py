"""Conditional flow matching (Lipman et al., arXiv 2210.02747), on any path and for any target."""

from torch import Tensor, nn

from fmrun.flow.choice import SolverRequest, choose_sampler
from fmrun.flow.flow import Flow
from fmrun.flow.sampler import Sampler
from fmrun.objectives.objective import Batch, Flows


class FlowMatching(nn.Module):
    """Subclass it to change the loss or to add another."""

    nfe: int | None = None
    why_no_flow: str | None = None
    two_times, lr_factor, replayable = False, 1.0, True

    def __init__(self) -> None:  # nn.Module's own would accept any setting
        super().__init__()

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        return {"flow_matching": flows.trained.loss(batch.x0, batch.x1, batch.t, batch.cond, batch.z)}

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        return choose_sampler(request, flow, spread)

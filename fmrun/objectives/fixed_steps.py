"""Distillation to a fixed number of Euler steps (Liu et al., arXiv 2209.03003)."""

from torch import Tensor

from fmrun.errors import require
from fmrun.flow.choice import SolverRequest, choose_sampler
from fmrun.flow.flow import Flow
from fmrun.flow.sampler import Sampler
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.objectives.objective import Batch, Flows

UNDISTILLED = "Use the model from before distillation, which `reflow` keeps in its rounds/ folder."


class FixedSteps(FlowMatching):
    """Flow matching at just the times at which those steps evaluate the field."""

    nfe: int
    why_no_flow = f"a distilled model no longer is one. {UNDISTILLED}"

    def __init__(self, nfe: int) -> None:
        super().__init__()
        self.nfe = nfe

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        step = (batch.t * self.nfe).floor().clamp(max=self.nfe - 1)
        return super().losses(batch._replace(t=step / self.nfe), flows)

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        supported = [SolverRequest({"name": name}, nfe) for name in ("auto", "euler") for nfe in (None, self.nfe)]
        require(
            request in supported,
            f"This model was distilled to uniform Euler steps at nfe={self.nfe}, and supports nothing else. "
            + UNDISTILLED,
        )
        return choose_sampler(supported[-1], flow, spread)

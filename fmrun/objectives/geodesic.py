"""Flow matching on the sphere or a torus. The modality supplies the paths, as a `GeodesicFlow`."""

from dataclasses import replace

from fmrun.errors import require
from fmrun.flow.choice import DEFAULT_NFE, SolverRequest, choose_sampler, multistep
from fmrun.flow.geodesic import GeodesicFlow, Projected
from fmrun.flow.sampler import Sampler
from fmrun.objectives.flow_matching import FlowMatching


class Geodesic(FlowMatching):
    made_for = "dataset.space"
    why_not_flat = "this model's points are on a sphere or a torus."

    def sampler(self, request: SolverRequest, flow: GeodesicFlow, spread: float) -> Sampler:  # type: ignore[override]
        for option, is_asked in {
            "solver=sde": request.solver["name"] == "sde",
            "straighten=true": request.straighten,
            "grid=logsnr": request.grid == "logsnr",
        }.items():
            require(not is_asked, f"{option} needs Gaussian noise, and {self.why_not_flat} Leave it out.")
        if request.solver == {"name": "auto"}:  # with more steps near the data, where sharp structure is decided
            order, shift = (1, 0.5) if (request.nfe or DEFAULT_NFE) <= 4 else (2, 0.3)
            request = replace(request, solver=multistep(order), shift=request.shift or shift)
        sampler = choose_sampler(request, flow, spread)
        return replace(sampler, solver=Projected(sampler.solver, flow.space))

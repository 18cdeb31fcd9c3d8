"""Which solvers, NFEs and guidance scales an evaluation covers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from fmrun.errors import require
from fmrun.flow.choice import MOST_STRAIGHTENED_NFE, SolverRequest, is_curved
from fmrun.flow.guidance import Guide
from fmrun.flow.sampler import Sampler
from fmrun.model.model import Model
from fmrun.options import Options, build, values_of
from fmrun.runs.solving import Guides, request_of, weight_of
from fmrun.settings.eval import EvalSettings

CHEAP_CURVE, COSTLY_CURVE = [1, 2, 4, 8, 16, 32, 64], [1, 2, 4, 8, 32]


@dataclass(frozen=True)
class CurvePoint:
    """A row of the results, before it is measured."""

    solver: str
    options: str  # what else tells its curve from others of that solver
    sampler: Sampler
    guidance: float
    guide: Guide


def plan_curve(settings: EvalSettings, model: Model, guides: Guides, usual: list[int]) -> list[CurvePoint]:
    """Each solver at each NFE that it can spend."""
    nfes = sorted(set(settings.nfe or ([model.objective.nfe] if model.objective.nfe else usual)))
    points, spent = [], set[int | None]()
    asked = [
        (scale, guides.of(model, scale, weight)) for scale in settings.guidance for weight in settings.autoguidance
    ]
    distinct = {(scale, weight_of(guide)): guide for scale, guide in asked}  # auto may come to a weight that is listed
    for solver, ((guidance, _), guide) in product(settings.solvers or [settings.solver], distinct.items()):
        model.abilities.require_guidable(guide)
        requests = [request_of(settings, solver, nfe) for nfe in spendable(solver, nfes)]
        name = "tuned" if any(model.sampler(request, guide).is_fitted for request in requests) else solver["name"]
        for request, made in on_both_paths(requests, model) if name == "auto" else zip(requests, requests, strict=True):
            options = describe(request, settings, guide)
            points.append(CurvePoint(name, options, model.sampler(made, guide), guidance, guide))
        spent.update(request.nfe for request in requests)
    missed = sorted(set(settings.nfe or ()) - spent)
    require(not missed, f"None of the solvers can spend exactly nfe={missed}. Leave that out, or add euler.")
    return points


def on_both_paths(requests: list[SolverRequest], model: Model) -> Iterator[tuple[SolverRequest, SolverRequest]]:
    """Each request as its curve is named, and as it is made.

    `sample` straightens a curved path only after OT. Here every coupling gets both ways, or OT would take the credit.
    """
    choosing = requests[0].straighten is None and is_curved(model.flow()) and model.abilities.is_plain_flow
    for request in requests:
        yield request, replace(request, straighten=False) if choosing else request
    for request in requests if choosing else ():
        if (request.nfe or 0) <= MOST_STRAIGHTENED_NFE:
            yield (straightened := replace(request, straighten=True)), straightened


def spendable(solver: Options, nfes: list[int]) -> list[int] | list[None]:
    cost = 1 if solver["name"] == "auto" else build("solver", solver).evaluations
    if cost is None:
        return [None]
    # A solver that can spend none of them says why, by being asked for the first.
    return [nfe for nfe in nfes if nfe % cost == 0] or nfes[:1]


def describe(request: SolverRequest, settings: EvalSettings, guide: Guide) -> str:
    asked = values_of(request.solver) | {"grid": request.grid, "shift": request.shift, "straighten": request.straighten}
    if weight_of(guide) != 1:
        asked |= {"autoguidance": f"{weight_of(guide):g}", "guide": settings.guide}
    if guide.key and settings.guidance_interval != (0, 1):
        asked["guidance_interval"] = list(settings.guidance_interval)
    if settings.guider["name"] != settings.groups()["guider"].default:
        asked |= {"guider": settings.guider["name"], **values_of(settings.guider)}
    return " ".join(f"{key}={value}" for key, value in asked.items() if value is not None)

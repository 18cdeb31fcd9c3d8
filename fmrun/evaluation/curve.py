"""Which solvers, NFEs and guidance scales an evaluation covers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from fmrun.errors import require
from fmrun.model.choice import (
    AUTO,
    MOST_STRAIGHTENED_NFE,
    Choice,
    Method,
    as_asked,
    best_on_path,
    can_straighten,
    fixed,
)
from fmrun.model.model import Model
from fmrun.model.registry import Options, build
from fmrun.runs.settings import EvalSettings, Solving

CHEAP_CURVE, COSTLY_CURVE = [1, 2, 4, 8, 16, 32, 64], [1, 2, 4, 8, 32]


@dataclass(frozen=True)
class CurvePoint:
    """A row of the results, before it is measured."""

    solver: str
    options: str  # what else tells its curve from others of that solver
    choice: Choice
    guidance: float


def method_of(settings: Solving, solver: dict) -> Method:
    return Method(solver, settings.grid, settings.shift, settings.straighten)


def mean(total: int, n: int) -> float:
    return total // n if total % n == 0 else round(total / n, 2)


def plan_curve(settings: EvalSettings, model: Model, usual: list[int]) -> list[CurvePoint]:
    """Each solver at each NFE that it can spend."""
    nfes = sorted(set(settings.nfe or ([model.spec.distilled] if model.spec.distilled else usual)))
    points, spent = [], set[int | None]()
    for solver, guidance in product(settings.solvers or [settings.solver], settings.guidance):
        model.check_guidance(guidance)
        method, usable = method_of(settings, solver), spendable(solver, nfes)
        choices = [model.choose(method, nfe, guidance, settings.guidance_interval) for nfe in usable]
        interval = settings.guidance_interval if guidance != 1 else (0, 1)
        if any(choice.fitted for choice in choices):
            points += [CurvePoint("tuned", describe(method, interval), choice, guidance) for choice in choices]
        elif solver == AUTO.solver and can_straighten(model.spec, model.flow()):
            for asked, choice in curved_path_choices(method, nfes, model):
                points.append(CurvePoint("auto", describe(asked, interval), choice, guidance))
        else:
            points += [CurvePoint(solver["name"], describe(method, interval), choice, guidance) for choice in choices]
        spent.update(usable)
    missed = sorted(set(settings.nfe or ()) - spent)
    require(not missed, f"None of the solvers can spend exactly nfe={missed}. Leave that out, or add euler.")
    return points


def curved_path_choices(method: Method, nfes: list[int], model: Model) -> Iterator[tuple[Method, Choice]]:
    """`sample` straightens a few steps only after OT. Every coupling gets both ways, or OT would take the credit."""
    spec, flow = model.spec, model.flow()
    curves = [(method, nfes)]
    if method.straighten is None:
        curves.append((replace(method, straighten=True), [nfe for nfe in nfes if nfe <= MOST_STRAIGHTENED_NFE]))
    for asked, budgets in curves:
        for nfe in budgets:
            best = best_on_path(nfe, spec, flow, bool(asked.straighten))
            yield asked, fixed(as_asked(best, asked), nfe, spec, flow)


def spendable(solver: Options, nfes: list[int]) -> list[int] | list[None]:
    cost = 1 if solver["name"] == "auto" else build("solver", solver).evaluations
    if cost is None:
        return [None]
    # A solver that can spend none of them says why, by being asked for the first.
    return [nfe for nfe in nfes if nfe % cost == 0] or nfes[:1]


def describe(method: Method, interval: tuple[float, float]) -> str:
    asked = method.solver | vars(method) | {"guidance_interval": None if interval == (0, 1) else list(interval)}
    shown = (key for key in asked if key not in ("name", "_target_", "solver") and asked[key] is not None)
    return " ".join(f"{key}={asked[key]}" for key in shown)

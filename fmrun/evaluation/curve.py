"""Which solvers, NFEs and guidance scales an evaluation covers."""

from dataclasses import dataclass
from itertools import product

from fmrun.errors import require
from fmrun.model.choice import Choice, Method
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
        name = "tuned" if any(choice.fitted for choice in choices) else solver["name"]
        options = describe(method, settings.guidance_interval if guidance != 1 else (0, 1))
        points += [CurvePoint(name, options, choice, guidance) for choice in choices]
        spent.update(usable)
    missed = sorted(set(settings.nfe or ()) - spent)
    require(not missed, f"None of the solvers can spend exactly nfe={missed}. Leave that out, or add euler.")
    return points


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

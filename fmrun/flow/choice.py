"""From the solver that a user asks for, which may be `auto`, to a sampler."""

from dataclasses import dataclass, field, replace

import torch

from fmrun.errors import require
from fmrun.flow.flow import Flow
from fmrun.flow.interpolants import Linear, Tabulated
from fmrun.flow.sampler import Sampler
from fmrun.flow.straighten import PathTime
from fmrun.options import Options, build, values_of
from fmrun.vocabulary import GridName

DEFAULT_NFE = 32
MOST_STRAIGHTENED_NFE = 8


@dataclass(frozen=True)
class SolverRequest:
    """The settings of these names. None leaves a choice to `solver=auto`, or at its plainest."""

    solver: Options = field(default_factory=lambda: {"name": "auto"})
    nfe: int | None = None
    grid: GridName | None = None
    shift: float | None = None
    straighten: bool | None = None

    @property
    def is_automatic(self) -> bool:
        return self == SolverRequest(nfe=self.nfe)


def choose_sampler(request: SolverRequest, flow: Flow, spread: float) -> Sampler:
    if request.solver["name"] == "auto":
        require(not values_of(request.solver), f"solver=auto takes no options: {request.solver}. Name a solver.")
        asked = {key: value for key, value in vars(request).items() if key != "solver" and value is not None}
        best = best_known(request.nfe or DEFAULT_NFE, flow, spread, request.straighten)
        request = replace(replace(best, shift=None) if request.grid == "logsnr" else best, **asked)
    solver, nfe = build("solver", request.solver), request.nfe
    if nfe is None and solver.evaluations:
        nfe = -(-DEFAULT_NFE // solver.evaluations) * solver.evaluations
    grid, shift, straighten = request.grid or "uniform", request.shift or 1.0, bool(request.straighten)

    words = [request.solver["name"], *(f"{key}={value}" for key, value in values_of(request.solver).items())]
    description = with_shift(f"{' '.join(words)}, {grid} grid", shift)
    if straighten:
        description += ", straightened"
    return replace(Sampler.spending(nfe, flow, solver, grid, shift, straighten), description=description)


def with_shift(description: str, shift: float) -> str:
    return description if shift == 1 else f"{description}, shift {shift:g}"


def multistep(order: int, correct: bool = True) -> Options:
    return {"name": "multistep", "order": order, "correct": correct}


def is_curved(flow: Flow) -> bool:
    """Whether straightening is possible, and changes anything."""
    return flow.converts and not isinstance(flow.interpolant, Linear)


def best_known(nfe: int, flow: Flow, spread: float, straighten: bool | None = None) -> SolverRequest:
    """From the measurements of benchmarks/solvers.py."""
    if not flow.converts:
        return SolverRequest(multistep(1 if nfe <= 4 else 2), nfe)
    # A sample's outline is settled once the data's strongest component rises above the noise, which is early for
    # pictures and halfway for points. Half of the steps go before the time at which s / b is spread^(1/3).
    middle = PathTime(flow.interpolant)(torch.tensor(1 / (1 + spread ** (1 / 3))))
    shift = round(1 / float(middle) - 1, 1) or 0.1
    if straighten is None:
        straighten = not flow.gaussian  # OT makes lines straight on the linear path, so a few steps do best there
    if straighten and is_curved(flow) and nfe <= MOST_STRAIGHTENED_NFE:
        return SolverRequest(multistep(1), nfe, shift=shift, straighten=True)
    order = 1 if nfe <= 2 else 3 if nfe >= 32 or isinstance(flow.interpolant, Tabulated) else 2
    return SolverRequest(multistep(order), nfe, shift=shift)


def candidates(nfe: int, flow: Flow, spread: float) -> list[Sampler]:
    """The fixed solvers that a fitted one has to beat."""
    best = best_known(nfe, flow, spread)
    solvers = [{"name": "euler"}, multistep(2), multistep(3)]
    if nfe % 2 == 0:
        solvers.append({"name": "midpoint"})
    shifts = [round((best.shift or 1) * factor, 2) for factor in (0.6, 1, 1.6)]
    others = [replace(best, solver=solver, shift=shift) for solver in solvers for shift in shifts]
    return [choose_sampler(request, flow, spread) for request in (best, *others)]

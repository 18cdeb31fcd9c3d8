"""Which sampler to use: the one asked for, one fitted to this model, or the best fixed one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fmrun.errors import require
from fmrun.files import digest, read_json, write_json
from fmrun.flow.flow import Flow
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Fitted
from fmrun.flow.straighten import PathTime
from fmrun.model.registry import Options, build
from fmrun.model.spec import Spec
from fmrun.vocabulary import GridName

DEFAULT_NFE = 32
MOST_STRAIGHTENED_NFE = 8


@dataclass(frozen=True)
class Method:
    """A solver's options and how to step it. None leaves a choice to `solver=auto`, or at its plainest."""

    solver: Options
    grid: GridName | None = None
    shift: float | None = None
    straighten: bool | None = None


AUTO = Method({"name": "auto"})


@dataclass(frozen=True)
class Choice:
    sampler: Sampler
    description: str

    @property
    def fitted(self) -> bool:
        return isinstance(self.sampler.solver, Fitted)


def fixed(method: Method, nfe: int | None, spec: Spec, flow: Flow) -> Choice:
    if spec.distilled:
        plain = method.solver["name"] in ("auto", "euler") and method == Method(method.solver)
        require(
            plain and nfe in (None, spec.distilled),
            f"This model was distilled to uniform Euler steps at nfe={spec.distilled}, and supports nothing else. "
            "The model from before distillation is in its run's rounds/ folder.",
        )
        method, nfe = Method({"name": "euler"}), spec.distilled
    if method.solver["name"] == "auto":
        require(method.solver == AUTO.solver, f"solver=auto takes no options: {method.solver}. Name a solver.")
        method = as_asked(best_fixed(nfe or DEFAULT_NFE, spec, flow), method)
    solver = build("solver", method.solver)
    if nfe is None and solver.evaluations:
        nfe = -(-DEFAULT_NFE // solver.evaluations) * solver.evaluations
    grid, shift, straighten = method.grid or "uniform", method.shift or 1.0, bool(method.straighten)
    options = " ".join(f"{key}={value}" for key, value in method.solver.items() if key not in ("name", "_target_"))
    parts = [f"{method.solver['name']} {options}".strip(), f"{grid} grid"]
    parts += [f"shift {shift:g}"] * (shift != 1) + ["straightened"] * straighten
    return Choice(Sampler.spending(nfe, flow, solver, grid, shift, straighten), ", ".join(parts))


def as_asked(best: Method, method: Method) -> Method:
    """`best`, but for the choices that `method` makes."""
    asked = {key: value for key, value in vars(method).items() if key != "solver" and value is not None}
    return replace(replace(best, shift=None) if method.grid == "logsnr" else best, **asked)


def multistep(order: int, correct: bool = True) -> Options:
    return {"name": "multistep", "order": order, "correct": correct}


def can_straighten(spec: Spec, flow: Flow) -> bool:
    return flow.converts and spec.interpolant["name"] != "linear"


def best_fixed(nfe: int, spec: Spec, flow: Flow) -> Method:
    # OT makes lines straight on the linear path, so that is where a few steps follow them best.
    straighten = can_straighten(spec, flow) and not flow.gaussian and nfe <= MOST_STRAIGHTENED_NFE
    return best_on_path(nfe, spec, flow, straighten)


def best_on_path(nfe: int, spec: Spec, flow: Flow, straighten: bool) -> Method:
    """On the model's own path, or the linear one. From the measurements of benchmarks/solvers.py."""
    if not flow.converts:
        return Method(multistep(1 if nfe <= 4 else 2))
    # A sample's outline is settled once the data's strongest component rises above the noise, which is early for
    # pictures and halfway for points. Half of the steps go before the time at which s / b is spread^(1/3).
    middle = PathTime(flow.interpolant)(torch.tensor(1 / (1 + spec.spread ** (1 / 3))))
    shift = round(1 / float(middle) - 1, 1) or 0.1
    if straighten and nfe <= MOST_STRAIGHTENED_NFE:
        return Method(multistep(1), shift=shift, straighten=True)
    order = 1 if nfe <= 2 else 3 if nfe >= 32 or spec.interpolant["name"] == "ddpm" else 2
    return Method(multistep(order), shift=shift)


def candidates(nfe: int, spec: Spec, flow: Flow) -> list[Choice]:
    """The fixed solvers that a fitted one has to beat."""
    best = best_fixed(nfe, spec, flow)
    solvers = [{"name": "euler"}, multistep(2), multistep(3), *[{"name": "midpoint"}] * (nfe % 2 == 0)]
    shifts = [round((best.shift or 1) * factor, 2) for factor in (0.6, 1, 1.6)]
    methods = [replace(best, solver=solver, shift=shift) for solver in solvers for shift in shifts]
    return [fixed(method, nfe, spec, flow) for method in (best, *methods)]


@dataclass(frozen=True)
class FittedStore:
    """The solvers fitted to one model under one guidance, in a folder beside its weights."""

    folder: Path
    model: str
    guidance: float
    interval: tuple[float, float]

    def path(self, nfe: int) -> Path:
        guidance = [] if self.guidance == 1 else [float(self.guidance), *map(float, self.interval)]
        return self.folder / f"{self.model}-nfe{nfe}-{digest(guidance)[:8]}.json"

    def load(self, nfe: int) -> Choice | None:
        if not self.path(nfe).exists():
            return None
        stored = read_json(self.path(nfe))
        times, weights, grid = (torch.tensor(stored[key], dtype=torch.float64) for key in ("times", "weights", "grid"))
        return Choice(Sampler(Fitted(times, weights), grid, stored["straighten"]), "fitted to this model")

    def save(self, sampler: Sampler, **measured: Any) -> None:
        solver = sampler.solver
        assert isinstance(solver, Fitted)
        about = {"format": 1, "model": self.model, "guidance": self.guidance, "interval": self.interval}
        steps = {"times": solver.times.tolist(), "weights": solver.weights.tolist(), "grid": sampler.grid.tolist()}
        write_json(self.path(len(solver.times)), about | measured | steps | {"straighten": sampler.straighten})

"""Solvers and autoguidance weights that `fmrun tune` has fitted to a model, in a folder beside its weights."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fmrun.files import digest, read_json, write_json
from fmrun.flow.guidance import Autoguidance, Guide
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Fitted

SOLVERS = "solvers"


@dataclass(frozen=True)
class FittedSolvers:
    """Those of one model under one guide."""

    folder: Path
    model: str
    guide: Guide

    def path(self, nfe: int) -> Path:
        return self.folder / f"{self.model}-nfe{nfe}-{digest(self.guide.key)[:8]}.json"

    @property
    def weight_path(self) -> Path:
        """The same whatever weight the guide now has."""
        assert isinstance(self.guide, Autoguidance)
        return self.folder / f"{self.model}-autoguidance-{digest(replace(self.guide, weight=1).key)[:8]}.json"

    def load_weight(self) -> float | None:
        return float(read_json(self.weight_path)["weight"]) if self.weight_path.exists() else None

    def save_weight(self, weight: float, **measured: Any) -> None:
        write_json(self.weight_path, {"format": 1, "model": self.model, "weight": weight} | measured)

    def load(self, nfe: int) -> Sampler | None:
        if not self.path(nfe).exists():
            return None
        stored = read_json(self.path(nfe))
        times, weights, grid = (torch.tensor(stored[key], dtype=torch.float64) for key in ("times", "weights", "grid"))
        return Sampler(Fitted(times, weights), grid, stored["straighten"], "fitted to this model")

    def save(self, sampler: Sampler, **measured: Any) -> None:
        solver = sampler.solver
        assert isinstance(solver, Fitted)
        about = {"format": 1, "model": self.model, "guide": self.guide.key}
        steps = {"times": solver.times.tolist(), "weights": solver.weights.tolist(), "grid": sampler.grid.tolist()}
        write_json(self.path(len(solver.times)), about | measured | steps | {"straighten": sampler.straighten})

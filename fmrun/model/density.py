"""A model's log-density of given examples, in their own units."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Cond, Flow
from fmrun.flow.likelihood import log_likelihood
from fmrun.flow.noise import standard_normal
from fmrun.flow.residuals import to_residual
from fmrun.flow.sampler import FlowField
from fmrun.flow.solvers import DormandPrince
from fmrun.model.model import Model
from fmrun.objectives.objective import Noise, OwnDensity
from fmrun.progress import Progress
from fmrun.world import World, batches

NOISE_STREAM = 2**20  # beyond any SDE step's

Divergence = Literal["auto", "exact", "hutchinson"]


class Density:
    """Of a dataset's examples, given their conditions. Building it refuses a model that has none."""

    def __init__(self, model: Model, data: Dataset, divergence: Divergence, seed: int, exact_up_to: int) -> None:
        require(model.spec.source is None, "likelihood needs source=gaussian: a dataset's density isn't known.")
        require(model.condition.why_no_density is None, f"There is no likelihood. {model.condition.why_no_density}")
        self.own = model.objective if isinstance(model.objective, OwnDensity) else None
        if not self.own:
            model.abilities.require_flow("likelihood")
        self.model, self.data, self.seed = model, data, seed
        self.conditions = model.condition.for_scoring(data, model.device)
        cond = self.conditions(np.arange(1), model.device)
        self.drawn = cond["scale"] > 0 if "scale" in cond else None  # the same in every row
        self.coordinates = math.prod(model.spec.shape) if self.drawn is None else int(self.drawn.sum())
        self.exact = self.coordinates <= exact_up_to if divergence == "auto" else divergence == "exact"
        require(not self.own or divergence == "auto", f"This model's likelihood has no {divergence} divergence.")
        for part in batches(len(data.x), 2**16 // data.x[0].size + 1):
            self.log_jacobian(torch.from_numpy(np.array(data.x[part.start : part.stop])))

    @property
    def remark(self) -> str:
        """What each value is, if it isn't the exact log-density."""
        if self.own:
            return self.own.density_remark
        return "" if self.exact else "Each is Hutchinson's estimate; divergence=exact is slower."

    def dimensions(self, rows: np.ndarray) -> float:
        return self.model.modality.dimensions(self.data.x, rows, self.coordinates)

    def log_jacobian(self, x: Tensor) -> Tensor:
        modality = self.model.modality
        all_drawn = self.drawn is None or self.drawn.all()
        return modality.log_jacobian(x) if all_drawn else modality.log_jacobian(x, self.drawn)

    def of_rows(self, rows: np.ndarray, batch_size: int, world: World) -> Iterator[Tensor]:
        """In nats, a batch at a time."""
        model, flow = self.model, self.model.flow()

        def measure(part: range) -> Tensor:
            def noise(shape: tuple[int, ...], stream: int) -> Tensor:
                return standard_normal(self.seed, part, shape, NOISE_STREAM + 1 + stream).to(model.device)

            chosen = rows[part.start : part.stop]
            uniform = torch.special.ndtr(standard_normal(self.seed, part, self.data.x.shape[1:], NOISE_STREAM))
            own = model.modality.dequantize(torch.from_numpy(self.data.x[chosen]), uniform)
            cond = self.conditions(chosen, model.device)
            x = to_residual(model.modality.encode(own.to(model.device)), cond).contiguous()
            in_model_space = (self.own.log_density if self.own else self.integrated)(flow, x, cond, noise)
            return in_model_space.cpu() + self.log_jacobian(own)

        with Progress("Likelihood", len(rows), quiet=not world.main) as progress:
            for values in world.share(measure, batches(len(rows), batch_size)):
                progress.advance(len(values))
                yield values

    def integrated(self, flow: Flow, x1: Tensor, cond: Cond, noise: Noise) -> Tensor:
        probe = None if self.exact else noise(x1.shape[1:], 0).sign().to(x1)
        field = FlowField(flow, cond)
        found = log_likelihood(field, x1, DormandPrince(), probe=probe, drawn=self.drawn, source=flow.log_source)
        return found if self.drawn is None else found - cond["scale"].flatten(1)[:, self.drawn.flatten()].log().sum(1)

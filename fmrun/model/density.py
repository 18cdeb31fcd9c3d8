"""A model's log-density of given examples, in their own units."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.likelihood import log_likelihood
from fmrun.flow.noise import standard_normal
from fmrun.flow.residuals import to_residual
from fmrun.flow.sampler import FlowField
from fmrun.flow.solvers import DormandPrince
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.world import World, batches

NOISE_STREAM = 2**20  # beyond any SDE step's

Divergence = Literal["auto", "exact", "hutchinson"]


class Density:
    """Of a dataset's examples, given their conditions. Building it refuses a model that has none."""

    def __init__(self, model: Model, data: Dataset, divergence: Divergence, seed: int, exact_up_to: int) -> None:
        require(model.spec.source is None, "likelihood needs source=gaussian: a dataset's density isn't known.")
        require(model.condition.why_no_density is None, f"There is no likelihood. {model.condition.why_no_density}")
        model.require_flow("likelihood")
        self.model, self.data, self.seed = model, data, seed
        self.conditions = model.condition.for_scoring(data, model.device)
        cond = self.conditions(np.arange(1), model.device)
        self.drawn = cond["scale"] > 0 if "scale" in cond else None  # the same in every row
        self.dimensions = math.prod(model.spec.shape) if self.drawn is None else int(self.drawn.sum())
        self.exact = self.dimensions <= exact_up_to if divergence == "auto" else divergence == "exact"
        for part in batches(len(data.x), 2**16 // data.x[0].size + 1):
            self.log_jacobian(torch.from_numpy(np.array(data.x[part.start : part.stop])))

    def log_jacobian(self, x: Tensor) -> Tensor:
        modality = self.model.modality
        all_drawn = self.drawn is None or self.drawn.all()
        return modality.log_jacobian(x) if all_drawn else modality.log_jacobian(x, self.drawn)

    def of_rows(self, rows: np.ndarray, batch_size: int, world: World) -> Iterator[Tensor]:
        """In nats, a batch at a time."""
        model, flow = self.model, self.model.flow()

        def measure(part: range) -> Tensor:
            chosen = rows[part.start : part.stop]
            uniform = torch.special.ndtr(standard_normal(self.seed, part, self.data.x.shape[1:], NOISE_STREAM))
            own = model.modality.dequantize(torch.from_numpy(self.data.x[chosen]), uniform)
            cond = self.conditions(chosen, model.device)
            x = to_residual(model.modality.encode(own.to(model.device)), cond).contiguous()
            probe = None if self.exact else standard_normal(self.seed, part, x.shape[1:], NOISE_STREAM + 1).sign().to(x)
            in_model_space = log_likelihood(FlowField(flow, cond), x, DormandPrince(), probe=probe, drawn=self.drawn)
            if self.drawn is not None:
                in_model_space -= cond["scale"].flatten(1)[:, self.drawn.flatten()].log().sum(1)
            return in_model_space.cpu() + self.log_jacobian(own)

        with Progress("Likelihood", len(rows), quiet=not world.main) as progress:
            for values in world.share(measure, batches(len(rows), batch_size)):
                progress.advance(len(values))
                yield values

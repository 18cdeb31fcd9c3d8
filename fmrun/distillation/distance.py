"""How far samples are from reference examples, on a trained network's own features.

It chooses between students, and between solvers, and so leaves the features that `eval` reports an independent test.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Values
from fmrun.errors import UserError
from fmrun.flow.flow import Flow
from fmrun.flow.guidance import UNGUIDED, Guide
from fmrun.flow.noise import standard_normal
from fmrun.flow.residuals import clamped_residual, to_residual
from fmrun.flow.sampler import Sampler
from fmrun.flow.straighten import on_linear_path
from fmrun.metrics.distances import frechet_distance
from fmrun.model.model import Model
from fmrun.nets.features import last_features
from fmrun.training.stream import Examples
from fmrun.world import World, batches

TIMES = (0.5, 0.85)  # at which the network looks at an example: for its layout, and for its detail
EXAMPLES_PER_FEATURE = 4  # with fewer, a Fréchet distance would favour samples that are all alike


@dataclass(frozen=True, eq=False)
class FeatureDistance:
    """Sample i has the condition of reference example i, and always the same noise."""

    teacher: Model
    reference: Tensor  # in the flow's own coordinates
    conditions: Values
    seed: int
    world: World

    @classmethod
    def to(
        cls, examples: Examples, conditions: Values, most: int, teacher: Model, seed: int, world: World
    ) -> FeatureDistance:
        """To a random choice of examples, which are in model space."""
        rows = np.random.default_rng(seed).permutation(examples.rows)[:most]
        rows = np.resize(rows, max(2, len(rows)))  # a covariance needs two
        x1 = examples.take(rows)
        return cls(teacher, to_residual(x1, conditions(rows, x1.device)), conditions.in_order(rows), seed, world)

    def __call__(self, model: Model, sampler: Sampler, guide: Guide = UNGUIDED) -> float:
        """Infinite if the samples aren't finite."""
        starts = self.teacher.starting_points(self.seed, held_out=False)
        pipeline = model.pipeline(self.seed, self.conditions, guide, starts=starts)
        indices = range(min(len(self.reference), starts.count))
        try:
            parts = pipeline.run(sampler, indices, lambda batch: self.features(batch.end, batch.indices), self.world)
            features = torch.cat(list(parts))
        except UserError:
            return math.inf
        if not features.isfinite().all():
            return math.inf
        real, projection = self.real
        return float(frechet_distance(features @ projection, real))

    @cached_property
    def real(self) -> tuple[Tensor, Tensor]:
        """The reference's features, and the matrix that standardises them and keeps their principal components."""
        parts = batches(len(self.reference), self.teacher.cost.batch_size)
        features = torch.cat(list(self.world.share(lambda rows: self.features(self.reference[rows], rows), parts)))
        scale = features.std(0, correction=0)
        scale = scale + 0.1 * scale.mean() + 1e-12
        axes = torch.linalg.svd((features - features.mean(0)) / scale, full_matrices=False).Vh
        projection = axes[: max(1, len(features) // EXAMPLES_PER_FEATURE)].T / scale[:, None]
        return features @ projection, projection

    @torch.no_grad()
    def features(self, x: Tensor, indices: range) -> Tensor:
        """Their mean and deviation over positions."""
        teacher, flow = self.teacher, self.flow
        cond = self.conditions(np.asarray(indices), teacher.device)
        x = clamped_residual(x.to(teacher.device), cond, teacher.modality.clamp)
        noise = standard_normal(self.seed, indices, x.shape[1:], stream=1).to(x.device)
        with last_features(teacher.network) as passes:
            for t in torch.tensor(TIMES):
                flow.predict(flow.interpolate(noise, x, t), t, cond)
        statistics = [part for features in passes for part in torch.std_mean(features.float(), 1, correction=0)]
        return torch.cat(statistics, 1).cpu().double()

    @cached_property
    def flow(self) -> Flow:
        return on_linear_path(self.teacher.flow("auto"))

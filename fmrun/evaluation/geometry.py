"""What an evaluation measures besides quality: the trajectories' shape, and likelihood."""

import math
from collections.abc import Sequence
from typing import Literal

import torch

from fmrun.errors import require
from fmrun.flow.grids import shifted_grid
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import DormandPrince, Multistep
from fmrun.metrics.geometry import measure_paths, normalised_path_energy
from fmrun.model.density import Density
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline
from fmrun.progress import Progress
from fmrun.world import World

STEPS = 64
FEWEST_PATHS, MOST_PATHS, VALUES_IN_PATHS, ADAPTIVE_BATCH = 16, 4096, 2**16, 16
EXACT_UP_TO = 16  # dimensions
ENERGY_UP_TO = 3  # dimensions. In more, W2 between samples is far above W2 between their distributions
ENERGY_SAMPLES = 4


def path_count(example_shape: Sequence[int]) -> int:
    """It depends on the data alone, so that all models of that data are measured alike."""
    return min(MOST_PATHS, max(FEWEST_PATHS, VALUES_IN_PATHS // math.prod(example_shape)))


def measure_geometry(model: Model, pipeline: Pipeline, count: int) -> dict[str, float]:
    sampler = Sampler(Multistep(), shifted_grid(STEPS))
    found: dict[str, float] = {"paths": count}
    with Progress("Trajectories", count) as progress:
        for batch in pipeline.run(sampler, range(count), lambda batch: batch, progress=progress, trajectory=True):
            for name, value in measure_paths(batch.states).items():
                found[name] = found.get(name, 0.0) + value * len(batch.indices) / count
    if (
        math.prod(model.spec.shape) <= ENERGY_UP_TO
        and not model.condition.is_posterior
        and len((data := model.data).train) >= count
    ):
        real = torch.from_numpy(data.x[data.shuffled()[: ENERGY_SAMPLES * count]]).to(model.device)
        x0, x1 = pipeline.starts(range(count)).cpu(), model.modality.encode(real).cpu()
        found["normalised_path_energy"] = normalised_path_energy(found["path_energy"], x0, x1)
    adaptive = Sampler(DormandPrince(), shifted_grid(1))
    # Always as many, and in one batch, since the steps depend on which samples share them.
    return found | {"adaptive_nfe": pipeline.solve(adaptive, range(min(count, ADAPTIVE_BATCH))).nfe}


def held_out_density(model: Model, method: bool | Literal["exact", "hutchinson"], seed: int) -> Density:
    density = Density(model, model.data, "auto" if isinstance(method, bool) else method, seed, EXACT_UP_TO)
    require(len(model.data.test), "likelihood needs held-out data, and this dataset has none.")
    return density


def measure_likelihood(density: Density, n: int, batch_size: int, world: World) -> dict[str, float]:
    """Held-out examples' mean negative log-likelihood in their own units, given their conditions."""
    rows = density.data.shuffled(held_out=True)[:n]
    nll = -float(torch.cat(list(density.of_rows(rows, batch_size, world))).mean())
    return {"nll": nll, "bits_per_dimension": nll / density.dimensions(rows) / math.log(2), "nll_examples": len(rows)}

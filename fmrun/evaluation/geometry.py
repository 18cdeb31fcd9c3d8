"""What an evaluation measures besides quality: the trajectories' shape, and likelihood."""

import math
from collections.abc import Sequence
from typing import Literal

import torch

from fmrun.errors import require
from fmrun.flow.grids import shifted_grid
from fmrun.flow.likelihood import log_likelihood
from fmrun.flow.noise import standard_normal
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.flow.solvers import DormandPrince, Multistep
from fmrun.metrics.geometry import measure_paths, normalised_path_energy
from fmrun.model.conditions import of_rows
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.world import World, batches

STEPS = 64
FEWEST_PATHS, MOST_PATHS, VALUES_IN_PATHS, ADAPTIVE_BATCH = 16, 4096, 2**16, 16
EXACT_UP_TO = 16  # dimensions
ENERGY_UP_TO = 3  # dimensions. In more, W2 between samples is far above W2 between their distributions
ENERGY_SAMPLES = 4
NOISE_STREAM = 2**20  # beyond any SDE step's


def path_count(example_shape: Sequence[int]) -> int:
    """It depends on the data alone, so that all models of that data are measured alike."""
    return min(MOST_PATHS, max(FEWEST_PATHS, VALUES_IN_PATHS // math.prod(example_shape)))


@torch.no_grad()
def measure_geometry(model: Model, draws: Draws, count: int, batch_size: int) -> dict[str, float]:
    sampler = Sampler(Multistep(), shifted_grid(STEPS))
    found: dict[str, float] = {"paths": count, "guidance": draws.guidance}
    with Progress("Trajectories", count) as progress:
        for part in batches(count, batch_size):
            for name, value in measure_paths(sampler.trajectory(*draws.begin(part))).items():
                found[name] = found.get(name, 0.0) + value * len(part) / count
            progress.advance(len(part))
    if math.prod(model.spec.shape) <= ENERGY_UP_TO and len((data := model.data).train) >= count:
        real = torch.from_numpy(data.x[data.shuffled()[: ENERGY_SAMPLES * count]])
        x0, x1 = draws.starts(range(count)), model.codec.encode(real)
        found["normalised_path_energy"] = normalised_path_energy(found["path_energy"], x0, x1)
    adaptive = Sampler(DormandPrince(), shifted_grid(1))
    # Always as many, and in one batch, since the steps depend on which samples share them.
    return found | {"adaptive_nfe": draws.solve(adaptive, range(min(count, ADAPTIVE_BATCH))).nfe}


def check_likelihood(model: Model) -> None:
    require(model.spec.source is None, "likelihood needs source=gaussian: a dataset's density isn't known.")
    require(not model.spec.distilled, "likelihood needs a flow, which a distilled model no longer is.")
    require(len(model.data.test), "likelihood needs held-out data, and this dataset has none.")
    _ = model.codec.log_jacobian


def measure_likelihood(
    model: Model, n: int, method: bool | Literal["exact", "hutchinson"], seed: int, batch_size: int, world: World
) -> dict[str, float]:
    """Held-out examples' mean negative log-likelihood in their own units, given their conditions."""
    data, size = model.data, math.prod(model.spec.shape)
    exact = size <= EXACT_UP_TO if method is True else method == "exact"
    rows = data.shuffled(held_out=True)[:n]
    conditions, flow = of_rows(model.spec.condition, data, model.device), model.flow()

    def measure(part: range) -> torch.Tensor:
        chosen = rows[part.start : part.stop]
        x = torch.from_numpy(data.x[chosen])
        if x.dtype == torch.uint8:  # spread each level over its interval, or the density could be infinite
            x = x - 0.5 + torch.special.ndtr(standard_normal(seed, part, x.shape[1:], NOISE_STREAM))
        x = model.codec.encode(x.to(model.device)).contiguous()
        probe = None if exact else standard_normal(seed, part, x.shape[1:], NOISE_STREAM + 1).sign().to(x)
        field = FlowField(flow, conditions(chosen, model.device))
        progress.advance(len(part) * world.size)
        return log_likelihood(field, x, DormandPrince(), probe=probe).cpu()

    with Progress("Likelihood", len(rows), quiet=not world.main) as progress:
        values = torch.cat(list(world.share(measure, batches(len(rows), batch_size))))
    nll = -float(values.double().mean()) - model.codec.log_jacobian
    return {"nll": nll, "bits_per_dimension": nll / size / math.log(2), "nll_examples": len(rows)}

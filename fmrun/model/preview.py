"""The samples.png of a new model, and the smaller pictures of its snapshots."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fmrun.flow.choice import SolverRequest
from fmrun.modalities import Modality
from fmrun.model.model import Model
from fmrun.plots.points import MOST_PATHS
from fmrun.progress import Progress

NFE = 16
MOST_MULTIPLY_ADDS = {"cpu": 2e11, "cuda": 5e13}  # a few seconds' worth
FEWEST = 4


def preview(model: Model, path: Path, nfe: int = NFE) -> None:
    modality, pipeline = model.modality, model.pipeline()
    sampler = model.sampler(SolverRequest(nfe=model.objective.nfe or nfe))
    count = min(affordable_count(model, nfe), pipeline.starts.count)
    traced = min(count, MOST_PATHS) if modality.draws_trajectories else 0

    with Progress("Drawing samples", count) as progress:
        samples = list(pipeline.run(sampler, range(count), lambda batch: batch.samples, progress=progress))
    states = pipeline.trajectories(sampler, traced) if traced else None

    start = model.source_modality if model.spec.source else modality  # in its own units, noise would be a far dot
    trajectories = None if states is None else decode_trajectories(states, sampler.grid, modality, start)
    real = model.data.x[model.data.shuffled()[:count]] if model.given_data else None
    modality.draw(path, torch.cat(samples).numpy(), pipeline.conditions.names_of(range(count)), real, trajectories)


def glimpse(model: Model, path: Path) -> None:
    """The first quarter of the samples that `preview` draws."""
    pipeline, sampler = model.pipeline(), model.sampler(SolverRequest(nfe=model.objective.nfe or NFE))
    indices = range(min(affordable_count(model, NFE) // 4, pipeline.starts.count))
    samples = torch.cat(list(pipeline.run(sampler, indices, lambda batch: batch.samples)))
    model.modality.draw(path, samples.numpy(), pipeline.conditions.names_of(indices), None, None)


def affordable_count(model: Model, nfe: int) -> int:
    affordable = int(MOST_MULTIPLY_ADDS[model.device.type] / (nfe * model.multiply_adds or 1))
    return max(FEWEST, min(model.modality.usual_count, affordable))


def decode_trajectories(states: Tensor, times: Tensor, data: Modality, source: Modality) -> np.ndarray:
    """States (times, n, ...) in units that move with time from the source's to the data's."""
    decoded = [
        data.decode(x) if source is data else data.decode_between(source, x, 1 - float(t))
        for t, x in zip(times, states, strict=True)
    ]
    return torch.stack(decoded).cpu().numpy()

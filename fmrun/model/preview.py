"""The samples.png of a new model, and the smaller pictures of its snapshots."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fmrun.flow.choice import SolverRequest
from fmrun.modalities import Fields, Modality
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline
from fmrun.plots.comparisons import MOST_COMPARED, draw_comparisons
from fmrun.plots.points import MOST_PATHS
from fmrun.progress import Progress

NFE = 16
MOST_MULTIPLY_ADDS = {"cpu": 2e11, "cuda": 5e13}  # a few seconds' worth
FEWEST = 4


def preview(model: Model, path: Path, nfe: int = NFE) -> None:
    modality, (pipeline, truth) = model.modality, previewing(model)
    sampler = model.sampler(SolverRequest(nfe=model.objective.nfe or nfe))
    count = min(affordable_count(model, nfe), pipeline.starts.count)
    traced = min(count, MOST_PATHS) if modality.draws_trajectories else 0

    with Progress("Drawing samples", count) as progress:
        samples = list(pipeline.run(sampler, range(count), lambda batch: batch.samples, progress=progress))
    states = pipeline.trajectories(sampler, traced) if traced else None

    start = model.source_modality if model.spec.source else modality  # in its own units, noise would be a far dot
    trajectories = None if states is None else decode_trajectories(states, sampler.grid, modality, start)
    real = model.data.x[model.data.shuffled()[:count]] if model.given_data else None
    draw_samples(path, torch.cat(samples).numpy(), model, pipeline, truth, real, trajectories)


def preview_snapshot(model: Model, path: Path) -> None:
    """The first quarter of the samples that `preview` draws."""
    (pipeline, truth), sampler = previewing(model), model.sampler(SolverRequest(nfe=model.objective.nfe or NFE))
    indices = range(min(affordable_count(model, NFE) // 4, pipeline.starts.count))
    samples = torch.cat(list(pipeline.run(sampler, indices, lambda batch: batch.samples)))
    draw_samples(path, samples.numpy(), model, pipeline, truth)


def previewing(model: Model) -> tuple[Pipeline, np.ndarray | None]:
    """The pipeline, and the examples that its first samples are attempts at, if they are. Held-out ones come first."""
    if not model.conditioning.has_truth:
        return model.pipeline(), None
    rows = model.conditioning.held_out_first()
    return model.pipeline(0, model.conditioning.of_rows(rows)), model.data.x[np.resize(rows, MOST_COMPARED)]


def draw_samples(
    path: Path,
    x: np.ndarray,
    model: Model,
    pipeline: Pipeline,
    truth: np.ndarray | None = None,
    real: np.ndarray | None = None,
    trajectories: np.ndarray | None = None,
) -> None:
    """A pipeline's first samples. Pictures stand between what they were given and any truth."""
    conditions, compared = pipeline.conditions, range(min(len(x), MOST_COMPARED))
    if x.ndim != 4 or not (conditions.shown or model.spec.is_paired):
        return model.modality.draw(path, x, conditions.names_of(range(len(x))), real, trajectories)
    panels = {}
    if model.spec.is_paired:
        panels["source"] = model.source_modality.decode(pipeline.starts(compared).to(model.device)).cpu().numpy()
    if conditions.shown:
        panels["given"] = conditions.shown(conditions.keys(np.asarray(compared)))
    panels |= {"sample": x[compared]} | ({} if truth is None else {"truth": truth[compared]})
    return draw_comparisons(path, on_one_scale(panels), conditions.names_of(compared))


def on_one_scale(panels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With fields as pictures, in which a grey means the same value throughout."""
    fields = {title: x for title, x in panels.items() if x.dtype != np.uint8}
    if not fields:
        return panels
    together = np.ma.concatenate(list(fields.values()))
    pictures = Fields().as_pictures(together.filled(np.median(fields["sample"])))
    marked = np.ma.array(pictures, mask=np.moveaxis(np.ma.getmaskarray(together), 1, -1))
    return panels | dict(zip(fields, np.split(marked, len(fields)), strict=True))


def affordable_count(model: Model, nfe: int) -> int:
    affordable = int(MOST_MULTIPLY_ADDS[model.device.type] / (nfe * model.cost.multiply_adds or 1))
    is_compared = model.conditioning.has_truth and len(model.spec.shape) == 3
    return max(FEWEST, min(MOST_COMPARED if is_compared else model.modality.usual_count, affordable))


def decode_trajectories(states: Tensor, times: Tensor, data: Modality, source: Modality) -> np.ndarray:
    """States (times, n, ...) in units that move with time from the source's to the data's."""
    decoded = [
        data.decode(x) if source is data else data.decode_between(source, x, 1 - float(t))
        for t, x in zip(times, states, strict=True)
    ]
    return torch.stack(decoded).cpu().numpy()

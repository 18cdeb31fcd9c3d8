"""The samples.png of a new model."""

from pathlib import Path

import numpy as np
import torch

from fmrun.model.choice import AUTO
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.plots.samples import draw_samples
from fmrun.world import batches

NFE = 16
IMAGES, POINTS = 64, 2000


def preview(model: Model, path: Path, nfe: int = NFE) -> None:
    draws = model.draws()
    sampler = model.choose(AUTO, model.spec.distilled or nfe).sampler
    images = len(model.spec.shape) == 3
    count = min(min(IMAGES, 4 * model.batch_size) if images else POINTS, draws.starts.count)
    captions = names(draws, count)
    if images:
        x = torch.cat([model.decode(draws.solve(sampler, part).x) for part in batches(count, model.batch_size)])
        draw_samples(path, x.numpy(), captions)
        return
    paths = np.stack([model.decode(state).numpy() for state in draws.trajectory(sampler, count, model.batch_size)])
    data = model.data.x[model.data.shuffled()[:count]] if model.given_data else None
    draw_samples(path, paths[-1], captions, model.codec.columns, data, paths)


def names(draws: Draws, count: int) -> list[str]:
    """The class or the prompt of each sample."""
    conditions = draws.conditions
    return [conditions.names[key] for key in conditions.keys(np.arange(count))] if conditions.names else []

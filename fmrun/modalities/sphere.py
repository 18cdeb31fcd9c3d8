"""Latitudes and longitudes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fmrun.flow.spheres import Spheres
from fmrun.modalities.manifold import Manifold
from fmrun.plots.manifolds import draw_world
from fmrun.plots.points import animate_points


class Sphere(Manifold):
    name, geometry = "sphere", Spheres(3)

    @staticmethod
    def vectors(angles: Tensor) -> Tensor:
        latitude, longitude = angles.unbind(1)
        return torch.stack([latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()], 1)

    @staticmethod
    def angles(vectors: Tensor) -> Tensor:
        x, y, z = vectors.unbind(1)
        return torch.stack([torch.atan2(z, torch.hypot(x, y)), torch.atan2(y, x)], 1)

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        real, trajectories = (None if rows is None else self.space.radians(rows) for rows in (real, trajectories))
        draw_world(path, self.space.radians(x), names, real, trajectories)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_points(path, trajectories[..., list(self.space.places[::-1])])

"""Rows of angles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fmrun.flow.spheres import Spheres
from fmrun.modalities.manifold import Manifold
from fmrun.plots.manifolds import draw_angles
from fmrun.plots.points import animate_points


class Torus(Manifold):
    name, geometry = "torus", Spheres(2)

    @staticmethod
    def vectors(angles: Tensor) -> Tensor:
        return torch.stack([angles.cos(), angles.sin()], 2).flatten(1)

    @staticmethod
    def angles(vectors: Tensor) -> Tensor:
        return torch.atan2(vectors[:, 1::2], vectors[:, ::2])

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        space, columns = self.space, [self.schema.names[place] for place in self.space.places]
        real, trajectories = (None if rows is None else self.within_a_turn(rows) for rows in (real, trajectories))
        draw_angles(path, self.within_a_turn(x), columns, space.lowest, space.turn, names, real, trajectories)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_points(path, self.within_a_turn(trajectories))

    def within_a_turn(self, rows: np.ndarray) -> np.ndarray:
        return self.space.in_own_units(self.space.radians(rows))

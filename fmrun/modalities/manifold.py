"""What the sphere and the torus share: a table's angles as unit vectors, and a geodesic flow between those."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Constant
from fmrun.data.dataset import Dataset
from fmrun.data.tables.angle_coding import AngleCoding
from fmrun.data.tables.coding import Coding
from fmrun.data.tables.spaces import Space
from fmrun.errors import require
from fmrun.flow.flow import Flow
from fmrun.flow.geodesic import GeodesicFlow
from fmrun.flow.smoothing import DEVIATIONS, kernel_weights, smoothed
from fmrun.flow.spheres import Spheres
from fmrun.metrics.scoring import Scoring, raw_values, with_empty_cells
from fmrun.metrics.suites import ArraySuite, PointSuite
from fmrun.modalities.modality import Demands, Effort, Modality, TrainingEncoder
from fmrun.modalities.table import Table
from fmrun.options import Options

EUCLIDEAN_SETTINGS = ("source", "interpolant", "target", "weighting", "codec")
SUITED = {
    "condition": ("none", "class", "columns"),
    "coupling": ("independent", "ot", "sinkhorn"),
    "architecture": ("resnet", "mlp", "auto"),
}
FEW_ANGLES = 2  # with more, points lie so far apart that waves memorise them, and smoothing blurs them


class Manifold(Table):
    name: ClassVar[str]
    geometry: ClassVar[Spheres]
    remark = "Samples may lie at the training rows' own places, so they aren't private."

    def __init__(
        self,
        codec: dict[str, Any] | None = None,
        schema: dict[str, Any] | None = None,
        coding: dict[str, Any] | None = None,
        kernel: list[float] | None = None,  # the weight of each deviation of the noise that examples are trained under
    ) -> None:
        super().__init__(codec, schema, coding)
        self.kernel, self.costs = kernel, self.geometry.centred_costs

    @staticmethod
    def vectors(angles: Tensor) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def angles(vectors: Tensor) -> Tensor:
        """In radians. The vectors may have any length."""
        raise NotImplementedError

    @classmethod
    def demands(cls, dataset: Options) -> Demands | None:
        needs = dict.fromkeys(EUCLIDEAN_SETTINGS) | {"objective": {"name": "geodesic"}}
        needs |= {"flip": False, "augment": 0.0, "blend": False}
        reason = "its flow is a velocity along geodesics, from the uniform distribution"
        return Demands(f"dataset.space={cls.name}", needs, reason, SUITED) if dataset.get("space") == cls.name else None

    @classmethod
    def suits(cls, data: Dataset) -> bool:
        return bool(data.schema and data.schema.space and data.schema.space.name == cls.name)

    @property
    def space(self) -> Space:
        assert self.schema.space
        return self.schema.space

    @cached_property
    def coding(self) -> AngleCoding:
        others = Coding.restore(self.coding_state)
        return AngleCoding(others.ranks, others.levels, others.incomplete, self.space, self.vectors)

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(self.suits(data), f"This model is on the {self.name}. Give dataset.space={self.name}.")
        assert data.schema and data.schema.space
        learned, space = super().fit(data, device), data.schema.space
        if not (space.smoothing and data.x.shape[1] == len(space.places) <= FEW_ANGLES):
            return learned
        x = self.vectors(torch.from_numpy(space.radians(data.x[data.shuffled()])))
        step = 2 * math.pi / space.turn * max(column.step for column in data.schema.columns)
        return learned | {"kernel": kernel_weights(self.geometry, x, step / 2)}  # rounded angles aren't repeats

    def encode(self, x: Tensor) -> Tensor:
        return self.vectors(torch.from_numpy(self.space.radians(x.cpu().double().numpy()))).float().to(x.device)

    def decode(self, x: Tensor) -> Tensor:
        """float64, with NaN in the columns that are only given."""
        rows = np.full((len(x), len(self.schema.columns)), np.nan)
        rows[:, list(self.space.places)] = self.space.in_own_units(self.angles(x.detach().cpu().double()).numpy())
        return torch.from_numpy(rows)

    def log_jacobian(self, x: Tensor, drawn: Tensor | None = None) -> Tensor:
        """Densities are per unit of the manifold's own area, whatever the angles' unit."""
        require(not x[:, list(self.space.places)].isnan().any(), f"A row with an empty angle isn't on the {self.name}.")
        return torch.zeros(len(x), dtype=torch.float64)

    def dimensions(self, x: np.ndarray, rows: np.ndarray, coordinates: int) -> float:
        return len(self.space.places)

    def noise(self) -> Modality:
        """The source is uniform on the same manifold."""
        return self

    def training_examples(self, data: Dataset, device: torch.device) -> tuple[np.ndarray, TrainingEncoder]:
        shares = Constant(np.cumsum(self.kernel or [1], dtype=np.float32)[:-1])
        deviations = Constant(self.space.smoothing * np.array(DEVIATIONS, np.float32))

        def encode(x: Tensor, uniform: Callable[..., Tensor]) -> Tensor:
            numbers = uniform(1 + x.shape[1])
            chosen = (numbers[:, :1] > shares.beside(x)).sum(1, keepdim=True)
            return smoothed(self.geometry, x, deviations.beside(x)[chosen], numbers[:, 1:])

        return self.encode(torch.from_numpy(data.x)).numpy(), encode if self.kernel else lambda x, uniform: x

    def specialise(self, flow: Flow) -> Flow:
        return GeodesicFlow.of(flow, self.geometry)

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        """Only smoothed points bear many passes. A gradient is mostly noise, so a large batch does more than width."""
        table = super().defaults(data, effort)
        budget = {"steps": table["steps"], "batch_size": min(2 * table["batch_size"], 512)}
        if len(self.space.places) > FEW_ANGLES:
            return budget | {"time": table["time"] | {"mean": 1.5}}
        sharp = {
            "architecture": {"width": 96, "octaves": 0, "waves": 48},
            "time": table["time"] | {"mean": 3.5, "std": 1.8},
        }
        return sharp | ({"steps": 3000, "batch_size": 1024} if self.kernel else budget)

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        given = [name for place, name in enumerate(self.schema.names) if place not in self.space.places]
        return super().reader_options(shape) | {"space": self.name, "angles": self.space.unit, "given": given or None}

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        x = super().from_array(x, shape, file)
        if x.shape[1:] == shape:
            self.space.check(x, self.schema.names, f"'{file}'")
        return x

    def matching(self, data: Dataset) -> Dataset:
        unit = data.schema.space.unit if data.schema and data.schema.space else self.space.unit
        require(unit == self.space.unit, f"The model takes {self.space.unit}, and the data has {unit}. Convert it.")
        data = super().matching(data)
        self.space.check(data.x, self.schema.names, "the data")
        return data

    def scoring(self, data: Dataset) -> Scoring:
        """As vectors, so that points on either side of a seam are near."""
        assert data.schema and data.schema.space
        space, standardise = data.schema.space, with_empty_cells(data)
        others = [place for place in range(data.x.shape[1]) if place not in space.places]

        def convert(x: Tensor) -> Tensor:
            return torch.cat([self.vectors(torch.from_numpy(space.radians(x.numpy()))), standardise(x)[:, others]], 1)

        width = convert(torch.from_numpy(data.x[:1])).shape[1]
        features = replace(raw_values(data, f"unit vectors on the {self.name}", convert), width=width)
        return Scoring(data, features, PointSuite if data.x.shape[1] <= 2 else ArraySuite)

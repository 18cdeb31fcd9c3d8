"""How each kind of data is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.suites import ArraySuite, PointSuite, Suite, TableSuite

SMALLEST_SIDE_FOR_INCEPTION = 16
VALUES_PER_BATCH = 2**20


@dataclass(frozen=True)
class DataKind:
    raw: Callable[[Dataset], Extractor]
    suite: Callable[[Tensor], Suite]  # for raw features, given those of some training examples
    default_features: str = "raw"
    suits_networks: bool = False


def kind_of(data: Dataset) -> DataKind:
    """The one place that knows the kinds of data."""
    if data.x.dtype == np.uint8 and data.x.ndim == 4:
        features = "inception" if min(data.x.shape[1:3]) >= SMALLEST_SIDE_FOR_INCEPTION else "raw"
        return DataKind(_pixels, ArraySuite, features, suits_networks=data.x.shape[3] in (1, 3))
    if data.codec.columns:
        return DataKind(_standardised, partial(TableSuite, names=data.codec.columns))
    if _is_points(data):
        return DataKind(_own_units, PointSuite)
    return DataKind(_standardised, ArraySuite)


def _is_points(data: Dataset) -> bool:
    """Two or three coordinates on like scales, near enough to the origin for float32, with no outliers to rule W2."""
    if data.x.shape[1:] not in ((2,), (3,)):
        return False
    points = data.x[np.concatenate([data.train, data.test])].astype(np.float64)
    deviations, (low, high) = points.std(axis=0), np.quantile(points, [0.1, 0.9], axis=0)
    alike = max(deviations.max() / 4, np.abs(points.mean(axis=0)).max() / 1000) <= deviations.min()
    return bool(alike and (deviations <= high - low).all())


def _pixels(data: Dataset) -> Extractor:
    return _raw(data, "pixels in [0, 1]", lambda x: x / 255)


def _own_units(data: Dataset) -> Extractor:
    return _raw(data, "the data's own", lambda x: x)


def _standardised(data: Dataset) -> Extractor:
    """Unlike a codec, this keeps a departure from a constant column, and the spread of a column beside its outliers."""
    some = data.x[data.shuffled()[: max(9, VALUES_PER_BATCH // data.x[0].size)]].astype(np.float64)
    centre = torch.from_numpy(np.median(some, axis=0))
    deviation = torch.from_numpy(Standardize.fit(data.x, data.train).scale.values)
    scale = torch.where(deviation > 0, deviation, centre.abs().clamp(min=1))
    return _raw(data, "standardised per column", lambda x: (x.double() - centre) / scale)


def _raw(data: Dataset, units: str, convert: Callable[[Tensor], Tensor]) -> Extractor:
    size = data.x[0].size
    protocol, batch_size = {"name": "raw", "units": units}, max(1, VALUES_PER_BATCH // size)
    return Extractor(protocol, lambda x: convert(x).reshape(len(x), -1), torch.device("cpu"), batch_size, size)

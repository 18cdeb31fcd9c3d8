"""How a dataset is scored, as its modality decides."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Standardize, float32_holds
from fmrun.data.dataset import Dataset
from fmrun.metrics.copies import CopySearch
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.suites import Suite

VALUES_PER_BATCH = 2**20


@dataclass(frozen=True)
class Scoring:
    data: Dataset
    raw: Extractor
    suite: Callable[[Tensor], Suite]  # for raw features, given those of some training examples
    default_features: str = "raw"
    suits_networks: bool = False
    copy_search: type[CopySearch] = CopySearch


def standardised(data: Dataset) -> Extractor:
    """Unlike a codec, this keeps a departure from a constant column, and the spread of a column beside its outliers."""
    some = data.x[data.shuffled()[: max(9, VALUES_PER_BATCH // data.x[0].size)]].astype(np.float64)
    centre = torch.from_numpy(np.median(some, axis=0))
    deviation = torch.from_numpy(Standardize.fit(data.x, data.train).scale.values)
    return _shifted_and_scaled(data, "standardised per column", centre, deviation)


def standardised_channels(data: Dataset) -> Extractor:
    """Of (n, channels, ...). One shift and scale along a whole channel keeps the differences between neighbours."""
    codec = Standardize.fit(data.x, data.train, per_channel=True)
    mean, deviation = torch.from_numpy(codec.mean.values), torch.from_numpy(codec.scale.values)
    return _shifted_and_scaled(data, "standardised per channel", mean, deviation)


def _shifted_and_scaled(data: Dataset, units: str, centre: Tensor, deviation: Tensor) -> Extractor:
    scale = torch.where(deviation > 0, deviation, centre.abs().clamp(min=1))
    return raw_values(data, units, lambda x: (x.double() - centre) / scale)


def raw_values(data: Dataset, units: str, convert: Callable[[Tensor], Tensor]) -> Extractor:
    size = data.x[0].size
    protocol, batch_size = {"name": "raw", "units": units}, max(1, VALUES_PER_BATCH // size)
    return Extractor(protocol, lambda x: convert(x).reshape(len(x), -1), torch.device("cpu"), batch_size, size)


def with_empty_cells(data: Dataset) -> Extractor:
    """Standardised, with an empty cell as a value of its own below the column's least."""
    x = data.x[data.shuffled()[: max(9, VALUES_PER_BATCH // data.x.shape[1])]]
    x = np.where(np.isnan(x).all(0), 0, x)
    centre, deviation = np.nanmedian(x, 0), np.nanstd(x, 0)
    scale = np.where(np.nanmax(x, 0) > np.nanmin(x, 0), deviation, np.abs(centre).clip(min=1))
    shift, unit, empty = map(torch.from_numpy, (centre, scale, (np.nanmin(x, 0) - centre) / scale - 1))
    fits_float32 = torch.tensor([float32_holds(*column) for column in zip(centre, scale, strict=True)])

    def convert(x: Tensor) -> Tensor:
        x = torch.where(fits_float32, x.float(), x)  # or a classifier would tell 0.1 from its float32
        return torch.where(x.isnan(), empty, (x - shift) / unit)

    return raw_values(data, "standardised per column", convert)

"""Choosing the space in which samples are compared with data."""

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.metrics.dinov2 import WIDTHS, load_dinov2
from fmrun.metrics.extractor import Extractor

NAMES = ("auto", "inception", *WIDTHS, "raw")
SMALLEST_SIDE_FOR_INCEPTION = 16


def load_extractor(
    name: str,
    data: Dataset,
    *,
    weights: str | None = None,
    resolution: int | None = None,
    device: torch.device | str = "cpu",
) -> Extractor:
    """The extractor `name`, with its weights fetched and checked. No example goes through it yet."""
    require(name in NAMES, f"features={name!r} is unknown. Choose from {', '.join(NAMES)}.")
    if name == "auto":
        large = _is_pictures(data) and min(data.x.shape[1:3]) >= SMALLEST_SIDE_FOR_INCEPTION
        name = "inception" if large else "raw"
    require(
        resolution is None or name in WIDTHS,
        f"resolution={resolution} does not apply to features={name}. Drop it, or use features=dinov2-small.",
    )
    if name == "raw":
        require(weights is None, f"weights={weights!r} does not apply to features=raw. Drop it.")
        return _raw(data)
    require(
        _is_pictures(data) and data.x.shape[3] in (1, 3),
        f"features={name} needs grey or RGB pictures, and these examples are {data.x.dtype} "
        f"of shape {data.x.shape[1:]}. Use features=raw.",
    )
    if name in WIDTHS:
        return load_dinov2(name, weights, resolution, torch.device(device))
    from fmrun.metrics.inception import load_inception  # brings in torchvision, which is slow to import

    return load_inception(weights, torch.device(device))


def _raw(data: Dataset) -> Extractor:
    if _is_pictures(data):
        units, convert = "pixels in [0, 1]", lambda x: x / 255
    elif _is_points(data):
        units, convert = "the data's own", lambda x: x
    else:
        units, convert = "standardised per column", data.codec.encode

    def embed(x: Tensor) -> Tensor:
        return convert(x).reshape(len(x), -1)

    return Extractor({"name": "raw", "units": units}, embed, torch.device("cpu"), batch_size=4096)


def _is_pictures(data: Dataset) -> bool:
    return data.x.dtype == np.uint8 and data.x.ndim == 4


def _is_points(data: Dataset) -> bool:
    """Two or three unnamed coordinates, on like scales and near enough to the origin for float32."""
    if data.x.shape[1:] not in ((2,), (3,)) or data.codec.columns:
        return False
    points = data.x[data.train].astype(np.float64)
    deviations = points.std(axis=0)
    return bool(max(deviations.max() / 4, np.abs(points.mean(axis=0)).max() / 1000) <= deviations.min())

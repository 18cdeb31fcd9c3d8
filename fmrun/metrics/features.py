"""The space in which samples are compared with data, and real examples in it."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.data.slow_arrays import cached_array
from fmrun.errors import require
from fmrun.files import digest
from fmrun.metrics.dinov2 import WIDTHS, load_dinov2
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.scoring import Scoring
from fmrun.world import batches

NAMES = ("auto", "inception", *WIDTHS, "raw")
CACHE_VERSION = 2  # goes up when a network's features change and its protocol doesn't


def load_extractor(
    name: str,
    scoring: Scoring,
    *,
    weights: str | None = None,
    resolution: int | None = None,
    device: torch.device | str = "cpu",
) -> Extractor:
    """The extractor `name`, with its weights fetched and checked. No example goes through it yet."""
    require(name in NAMES, f"features={name!r} is unknown. Choose from {', '.join(NAMES)}.")
    data = scoring.data
    name = scoring.default_features if name == "auto" else name
    require(
        resolution is None or name in WIDTHS,
        f"resolution={resolution} does not apply to features={name}. Drop it, or use features=dinov2-small.",
    )
    if name == "raw":
        require(weights is None, f"weights={weights!r} does not apply to features=raw. Drop it.")
        return scoring.raw
    require(
        scoring.suits_networks,
        f"features={name} needs grey or RGB pictures, and these examples are {data.x.dtype} "
        f"of shape {data.x.shape[1:]}. Use features=raw.",
    )
    if name in WIDTHS:
        return load_dinov2(name, weights, resolution, torch.device(device))
    from fmrun.metrics.inception import load_inception  # brings in torchvision, which is slow to import

    return load_inception(weights, torch.device(device))


def real_features(data: Dataset, extractor: Extractor, rows: np.ndarray) -> Tensor:
    """The features of `data.x[rows]`. A network's are cached and mapped, so a machine's processes hold them once."""

    def extract(places: range) -> np.ndarray:
        return extractor(torch.from_numpy(data.x[rows[places.start : places.stop]])).float().cpu().numpy()

    if extractor.is_network and len(rows):
        key = digest(CACHE_VERSION, data.fingerprint, extractor.protocol, hashlib.sha256(rows.tobytes()).hexdigest())
        file = cached_array(f"features/{key}.npy", "Features of real data", len(rows), extractor.batch_size, extract)
        return torch.from_numpy(np.load(file, mmap_mode="c"))  # torch takes no read-only memory
    features = np.empty((len(rows), extractor.width), np.float32)
    for places in batches(len(rows), extractor.batch_size):
        features[places.start : places.stop] = extract(places)
    return torch.from_numpy(features)

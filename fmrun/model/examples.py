"""Examples that a user supplies to a finished model: starting points, or samples made elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.data.array import read_values
from fmrun.errors import require
from fmrun.model.registry import build


def read_examples(path: str, key: str, like: np.ndarray, columns: Sequence[str] = ()) -> np.ndarray:
    """Every example of an array, a table or a folder of pictures, in order. Each must be of the kind of `like`."""
    file, shape = Path(path), like.shape
    require(file.exists(), f"{key}={path!r} doesn't exist.")
    if (file / "samples.npz").exists():
        file /= "samples.npz"
    if file.is_dir():
        size = {"size": list(shape[:2]), "channels": shape[2]} if len(shape) == 3 else {}
        x = build("dataset", {"name": "folder", "path": path, "holdout": 0, "skip_unreadable": False, **size}).x
    elif file.suffix.lower() in (".npy", ".npz"):
        x, _ = read_values(file, layout="nhwc")
    else:
        x = build("dataset", {"name": "table", "path": path, "holdout": 0, "columns": list(columns) or None}).x

    require(
        x.shape[1:] == shape,
        f"{key}={path!r} holds examples of shape {list(x.shape[1:])}, but {list(shape)} is needed.",
    )
    require(
        x.dtype == np.uint8 or like.dtype != np.uint8,
        f"{key}={path!r} holds {x.dtype}, but pictures must be uint8, from 0 to 255.",
    )
    return x

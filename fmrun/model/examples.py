"""Examples that a user supplies to a finished model: starting points, or samples made elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.data.array import as_floats, read_values
from fmrun.data.layouts import as_uint8
from fmrun.data.messages import options_under
from fmrun.errors import require
from fmrun.model.registry import build


def read_examples(path: str, key: str, like: np.ndarray, columns: Sequence[str] = ()) -> np.ndarray:
    """Every example of an array, a table or a folder of pictures, in order. Each must be of the kind of `like`."""
    file, shape = Path(path), like.shape
    require(file.exists(), f"{key}={path!r} doesn't exist.")
    if (file / "samples.npz").exists():
        file /= "samples.npz"
    with options_under(None):
        if file.is_dir():
            size = {"size": list(shape[:2]), "channels": shape[2]} if len(shape) == 3 else {}
            x = build("dataset", {"name": "folder", "path": path, "holdout": 0, "skip_unreadable": False, **size}).x
        elif file.suffix.lower() in (".npy", ".npz"):
            x = _read_array(file, like)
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


def _read_array(file: Path, like: np.ndarray) -> np.ndarray:
    """The model says what the examples are, so the axis of their channels needs no option."""
    x, _ = read_values(file)
    are_pictures = like.dtype == np.uint8
    if like.ndim == 3 and x.shape[1:] != like.shape and x.ndim in (3, 4):
        if x.ndim == 3:
            rearranged = x[..., None] if are_pictures else x[:, None]
        else:
            rearranged = x.transpose(0, 2, 3, 1) if are_pictures else x.transpose(0, 3, 1, 2)
        x = rearranged if rearranged.shape[1:] == like.shape else x
    if not are_pictures:
        return as_floats(x, file)
    pictures = x if x.dtype == np.uint8 else as_uint8(x)
    return x if pictures is None else pictures

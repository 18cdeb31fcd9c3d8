"""Examples that a user supplies to a finished model: starting points, or samples made elsewhere."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.errors import UserError, require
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
        x = read_array(file, key)
    else:
        x = build("dataset", {"name": "table", "path": path, "holdout": 0, "columns": list(columns) or None}).x
    if x.shape[1:] == shape[:-1] and shape[-1] == 1:
        x = x[..., None]
    require(
        x.shape[1:] == shape,
        f"{key}={path!r} holds examples of shape {list(x.shape[1:])}, but {list(shape)} is needed.",
    )
    require(
        x.dtype == np.uint8 or like.dtype != np.uint8,
        f"{key}={path!r} holds {x.dtype}, but pictures must be uint8, from 0 to 255.",
    )
    return x


def read_array(file: Path, key: str) -> np.ndarray:
    try:
        x = np.load(file, mmap_mode="r")
        if isinstance(x, np.lib.npyio.NpzFile):
            x = x["arr_0" if "arr_0" in x else "x"]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{key}={str(file)!r} must be a .npy file, or an .npz with arr_0 or x.") from None
    require(x.ndim >= 2 and len(x) and x.dtype.kind in "fiu", f"{key}={str(file)!r} must hold numbers, as (n, ...).")
    require(x.dtype.kind != "f" or np.isfinite(x.sum()), f"{key}={str(file)!r} holds NaN or infinity.")
    return x

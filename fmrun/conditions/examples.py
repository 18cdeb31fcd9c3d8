"""Examples that a user supplies to a finished model: cases, starting points, or samples made elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.conditions.condition import Request
from fmrun.data.array import ARRAY_SUFFIXES, read_values
from fmrun.data.dataset import Dataset
from fmrun.data.images.clips import CLIP_SUFFIXES, read_clips
from fmrun.data.images.listing import picture_paths
from fmrun.data.images.pictures import SUFFIXES, read_picture
from fmrun.data.messages import listed, options_under
from fmrun.errors import UserError, require
from fmrun.files import read_json
from fmrun.modalities import Modality
from fmrun.options import build, defaults


def read_examples(
    path: str, key: str, shape: tuple[int, ...], modality: Modality, classes: Sequence[str] = ()
) -> tuple[np.ndarray, Request]:
    """Every example of an array, a table or a folder, in order, and whatever labels or captions come with them."""
    file = Path(path)
    require(file.exists(), f"{key}={path!r} doesn't exist.")
    if (file / "samples.npz").exists():
        file /= "samples.npz"
    with options_under(None):
        if file.suffix.lower() in ARRAY_SUFFIXES and not file.is_dir():
            x, labels = read_values(file, finite=not modality.has_empty_values)
            x, held = modality.from_array(x, shape, file), labels_beside(file, labels, classes)
        elif file.is_file() and modality.has_images and picture_files(path):
            x, held = read_picture(path, *shape)[None].copy(), Request()
        elif file.is_file() and file.suffix[1:].lower() in CLIP_SUFFIXES and "frames" in modality.reader_options(shape):
            x, held = read_clips(path, shape), Request()
        elif file.is_file() and (found := modality.from_table(file)):
            x, held = found[0], Request(label=found[1])
        else:
            data = read_dataset(file, shape, modality)
            names = None if data.labels is None else [data.classes[label] for label in data.labels]
            x, held = data.x, Request(label=names, prompt=data.captions)
    require(
        x.shape[1:] == shape,
        f"{key}={path!r} holds examples of shape {list(x.shape[1:])}, but {list(shape)} is needed.",
    )
    count = len(held.label or x)
    require(count == len(x), f"{key}={path!r} has {count} labels for {len(x)} examples.")
    return x, held


def read_cases(
    given: Any, shape: tuple[int, ...], modality: Modality, may_be_empty: bool = False
) -> tuple[np.ndarray, Request]:
    """The same for given=, which may also be an array from Python, or a single example. NaN marks what is empty."""
    if isinstance(given, str) and Path(given).suffix.lower() not in ARRAY_SUFFIXES:
        return read_examples(given, "given", shape, modality)
    found, held = read_array_like(given, "given")
    is_single = found.shape == shape or (modality.has_images and found.ndim == 2)
    x = modality.from_array(
        found[None] if is_single else found, shape, Path(given if isinstance(given, str) else "given")
    )
    require(x.shape[1:] == shape, f"given= has the shape {list(found.shape)}, but each case must be {list(shape)}.")
    require(may_be_empty or not np.isnan(x).any(), "given= has NaN values.")
    require(len(held.label or x) == len(x), f"given= has {len(held.label or ())} labels for {len(x)} cases.")
    return x, held


def read_array_like(value: Any, key: str) -> tuple[np.ndarray, Request]:
    """An array from Python or from a file, with any labels that the file holds."""
    if isinstance(value, str):
        with options_under(None):
            x, labels = read_values(Path(value), finite=False)
        held = labels_beside(Path(value), labels, ())
    else:
        x, held = np.asarray(value), Request()
    require(x.size and x.ndim and x.dtype.kind in "biuf", f"{key}= must be a file, or an array of numbers.")
    require(not np.isinf(x).any(), f"{key}= has infinite values.")
    return x, held


def read_rows(given: Any, columns: Sequence[str]) -> np.ndarray:
    """These columns of numbers: by name from a table or a DataFrame, and by place from an array."""
    if isinstance(given, str) and Path(given).suffix.lower() not in ARRAY_SUFFIXES:
        with options_under(None):  # under the rules of 0.1.0, every cell is a plain number
            options = {"path": given, "holdout": 0, "label": False, "columns": list(columns), "rules": 1}
            return build("dataset", options | {"name": "table"}).x
    if hasattr(given, "columns"):
        absent = [name for name in columns if name not in given.columns]
        require(not absent, f"given= lacks the columns {listed(absent)}.")
        given = given[list(columns)]
    x = np.atleast_2d(read_array_like(given, "given")[0]).astype(np.float64)
    require(x.shape[1:] == (len(columns),) and not np.isnan(x).any(), f"given= needs rows of {listed(columns)}.")
    return x


def picture_files(given: Any) -> list[str]:
    """Those that a setting names, in the order in which they are read. An array has none, nor a folder of samples."""
    if not isinstance(given, str) or (Path(given) / "samples.npz").exists():
        return []
    path = Path(given).resolve()
    return list(picture_paths(path)) if path.is_dir() else [given] if path.suffix[1:].lower() in SUFFIXES else []


def read_dataset(path: Path, shape: tuple[int, ...], modality: Modality) -> Dataset:
    name = "folder" if path.is_dir() else "table"
    options = {key: value for key, value in modality.reader_options(shape).items() if key in defaults("dataset", name)}
    options |= {"name": name, "path": str(path), "holdout": 0}
    if name == "table" and modality.codec.label_column:
        with suppress(UserError):  # the file needn't have the labels
            return build("dataset", options | {"label": modality.codec.label_column})
    return build("dataset", options)


def labels_beside(file: Path, labels: np.ndarray | None, classes: Sequence[str]) -> Request:
    """`y` holds names, as in a dataset. `labels`, which `fmrun sample` writes, holds indices into a list of names."""
    if labels is None:
        return Request()
    about = file.with_name("sample.json")
    known = (read_json(about).get("label_names") if about.exists() else None) or classes
    with np.load(file) as archive:
        are_indices = (
            "labels" in archive and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < len(known)
        )
    if are_indices:
        names = [known[label] for label in labels.ravel()]
    elif labels.dtype.kind == "f":
        names = [str(label).removesuffix(".0") for label in labels.ravel()]
    else:
        names = labels.ravel().astype(str).tolist()
    return Request(label=names, prompt=names)

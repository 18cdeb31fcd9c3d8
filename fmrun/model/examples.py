"""Examples that a user supplies to a finished model: starting points, or samples made elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from fmrun.conditions import Request
from fmrun.data.array import read_values, with_paired
from fmrun.data.assembly import assemble
from fmrun.data.classes import number_classes
from fmrun.data.dataset import Dataset
from fmrun.data.messages import options_under
from fmrun.errors import UserError, require
from fmrun.files import read_json
from fmrun.modalities import Modality
from fmrun.model.model import Model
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
        if file.suffix.lower() in (".npy", ".npz") and not file.is_dir():
            x, labels = read_values(file, finite=not modality.has_empty_values)
            x, held = modality.from_array(x, shape, file), labels_beside(file, labels, classes)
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


def read_with_conditions(path: str, key: str, model: Model) -> Dataset:
    """The same as a dataset, none of which is held out."""
    shape = model.modality.own_shape(model.spec.shape, model.device)
    x, held = read_examples(path, key, shape, model.modality)
    labels, classes = number_classes([str(label) for label in held.label]) if held.label else (None, ())
    data = assemble(x, np.arange(0), labels, classes, captions=held.prompt, codec=model.modality.codec)
    return with_paired(data, Path(path))


def read_dataset(path: Path, shape: tuple[int, ...], modality: Modality) -> Dataset:
    name = "folder" if path.is_dir() else "table"
    options = {key: value for key, value in modality.reader_options(shape).items() if key in defaults("dataset", name)}
    options |= {"name": name, "path": str(path), "holdout": 0}
    if name == "table" and modality.codec.label_column:
        with suppress(UserError):  # the file needn't have the labels
            return build("dataset", options | {"label": modality.codec.label_column})
    return build("dataset", options)


def labels_beside(file: Path, labels: np.ndarray | None, classes: Sequence[str]) -> Request:
    """`y` holds names, as in a dataset. `labels`, which `fmrun sample` writes, holds places in a list of names."""
    if labels is None:
        return Request()
    about = file.with_name("sample.json")
    known = (read_json(about).get("label_names") if about.exists() else None) or classes
    with np.load(file) as archive:
        are_places = (
            "labels" in archive and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < len(known)
        )
    names = [known[label] if are_places else str(label).removesuffix(".0") for label in labels.ravel()]
    return Request(label=names, prompt=names)

"""What samples that were made elsewhere were asked to be, as far as their files say."""

from pathlib import Path

import numpy as np

from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.files import read_json
from fmrun.metrics.obedience import Request
from fmrun.model.registry import build


def read_request(path: Path, data: Dataset, count: int) -> Request | None:
    """Each sample's class or prompt, if the data has classes or captions to check it against."""
    if not (data.classes or data.captions):
        return None
    file = path / "samples.npz" if (path / "samples.npz").exists() else path
    if file.is_dir():
        options = {"name": "folder", "size": list(data.x.shape[1:3]), "channels": data.x.shape[3]}
        found = build("dataset", options | {"path": str(file), "holdout": 0, "skip_unreadable": False})
        offers = [_classes(found), found.captions]
    elif file.suffix.lower() in (".npy", ".npz"):
        offers = [_array_labels(file, data)]
    else:
        offers = [_table_labels(file, data)]
    offered = [names for names in offers if names]
    for names in offered:
        require(len(names) == count, f"samples={str(path)!r} has {len(names)} labels for {count} samples.")
        if set(names) & set(data.classes):
            return Request("class", names)
    return Request("text" if data.captions else "class", offered[-1]) if offered else None


def _classes(found: Dataset) -> list[str]:
    return [] if found.labels is None else [found.classes[label] for label in found.labels]


def _array_labels(file: Path, data: Dataset) -> list[str]:
    """`y` holds names, as in a dataset. `labels`, which `fmrun sample` writes, holds places in a list of names."""
    if file.suffix.lower() == ".npy":
        return []
    with np.load(file) as archive:
        key = next((key for key in ("labels", "y") if key in archive), None)
        if key is None:
            return []
        labels = archive[key].ravel()
    if labels.dtype.kind in "fiu":
        labels = labels.astype(np.int64)
        about = file.with_name("sample.json")
        names = (read_json(about).get("label_names") if about.exists() else None) or data.classes
        if key == "labels" and labels.min() >= 0 and labels.max() < len(names):
            return [names[label] for label in labels]
    return labels.astype(str).tolist()


def _table_labels(file: Path, data: Dataset) -> list[str]:
    options = {"name": "table", "path": str(file), "holdout": 0, "columns": list(data.codec.columns) or None}
    try:
        return _classes(build("dataset", options | {"label": data.codec.label_column}))
    except UserError:  # the values were read already, so it is the labels that the file lacks
        return []

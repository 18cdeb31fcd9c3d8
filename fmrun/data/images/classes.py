"""A picture folder's classes, from its subfolders or from the dataset.json of EDM's and StyleGAN's tools."""

import json
import os
from collections.abc import Collection
from pathlib import Path

import numpy as np

from fmrun.data.classes import number_classes
from fmrun.data.images.listing import path_key, picture_paths
from fmrun.data.messages import listed, notify, printable
from fmrun.data.tables.spreadsheet import read_lines
from fmrun.errors import UserError, require

LABEL_FILE = "dataset.json"
SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}

Classes = tuple[np.ndarray | None, tuple[str, ...]]  # each picture's label, and the names that they index


def read_classes(root: Path, counts: dict[tuple[str, ...], int], rules: int, suffixes: Collection[str]) -> Classes:
    """`counts` has the number of pictures in each directory. Classes are found where the directories part ways."""
    folders = list(counts)
    if rules > 1 and (classes := _from_nearest_label_file(root, folders, suffixes)):
        return classes
    while all(len(parts) > 1 and parts[0] == folders[0][0] for parts in folders):
        root, folders = root / folders[0][0], [parts[1:] for parts in folders]
    if not all(folders):
        if any(folders):
            notify(f"Classes are unavailable, because some pictures in '{root}' are outside any subfolder.")
        return None, ()
    labels, found = number_classes([printable(parts[0]) if rules > 1 else parts[0] for parts in folders])
    if len(found) > 1 and {name.lower() for name in found} <= SPLIT_NAMES:
        raise UserError(f"'{root}' holds splits ({listed(found)}), not classes. Give the training folder inside it.")
    return np.repeat(labels, list(counts.values())), found


def _from_nearest_label_file(root: Path, folders: list[tuple[str, ...]], suffixes: Collection[str]) -> Classes | None:
    """Only a label file above all the pictures can speak for them."""
    shared = Path(os.path.commonpath([Path(*parts) for parts in folders]))
    found = (_from_label_file(root / folder, suffixes) for folder in (shared, *shared.parents))
    return next(filter(None, found), None)


def _from_label_file(folder: Path, suffixes: Collection[str]) -> Classes | None:
    """None unless the folder has a label file. If it does, its subfolders are only shards."""
    path = folder / LABEL_FILE
    if not path.is_file():
        return None
    try:
        content = json.loads("".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise UserError(f"'{path}', line {error.lineno}, isn't JSON: {error.msg}. Fix or remove it.") from error
    if not isinstance(content, dict) or not isinstance(pairs := content.get("labels", False), list | None):
        return None  # other programs use this file name too
    if not pairs:
        return None, ()
    if not any(isinstance(pair, list) for pair in pairs):
        return None
    labels = {}
    for pair in pairs:
        require(
            isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str),
            f"'{path}' has the entry {pair!r}. Each must be a file name and its label.",
        )
        name, label = pair
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        if not isinstance(label, int | str):
            notify(f"Classes are unavailable, because the labels in '{path}' aren't whole numbers or strings.")
            return None, ()
        labels[path_key(f"{folder}/{name}")] = str(label)
    names, missing = [], []
    for picture in picture_paths(folder, suffixes):
        if (name := labels.get(path_key(picture))) is None:
            missing.append(picture)
        else:
            names.append(name)
    if missing:
        notify(f"Classes are unavailable, because '{path}' has no label for {listed(missing)}.")
        return None, ()
    return number_classes(names)

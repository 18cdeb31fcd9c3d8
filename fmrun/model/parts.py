"""Pretrained parts in a folder of the user's, such as a text encoder, travel inside an export."""

import shutil
from pathlib import Path
from typing import Any

from fmrun.data.pretrained.hub import checksums, files_of, require_unchanged
from fmrun.files import atomic, read_json, write_json

PARTS = "parts"
BESIDE = f"./{PARTS}/"
SIGNS_OF_A_MODEL = ("*.safetensors", "tokenizer_config.json")


def with_parts_copied(options: Any, export: Path) -> Any:
    """A spec's values, with each model folder that they name copied into the export, and named relative to it."""
    if not isinstance(options, dict):
        return options
    copied = {key: with_parts_copied(value, export) for key, value in options.items()}
    for key, value in options.items():
        if isinstance(value, str) and is_model_folder(value):
            require_unchanged(value, options.get("sha256"))
            name = Path(value).name if key == "part" else key  # a pipeline has several
            copy_model(Path(value), export / PARTS / name)
            copied[key] = BESIDE + name
            if "sha256" in options:
                copied["sha256"] = checksums(str(export / PARTS / name))
    return copied


def is_model_folder(text: str) -> bool:
    return Path(text).is_absolute() and any(any(Path(text).glob(sign)) for sign in SIGNS_OF_A_MODEL)


def copy_model(folder: Path, destination: Path) -> None:
    for file in files_of(folder):
        if file.name.endswith("config.json"):  # libraries note in these where the model was loaded from
            config = read_json(file)
            write_json(destination / file.name, {key: config[key] for key in config if not is_path(key, config[key])})
        else:
            with atomic(destination / file.name) as draft:
                shutil.copyfile(file, draft)


def is_path(key: str, value: object) -> bool:
    return key.endswith("name_or_path") or (key.endswith("_file") and isinstance(value, str))


def with_parts_beside(options: Any, weights: Path) -> Any:
    """The inverse, for an export that is read from wherever it now is."""
    if isinstance(options, dict):
        return {key: with_parts_beside(value, weights) for key, value in options.items()}
    is_part = isinstance(options, str) and options.startswith(BESIDE)
    return str(weights.parent.absolute() / options) if is_part else options

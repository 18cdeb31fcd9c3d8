"""Where a model's frozen weights are stored, which is never in its checkpoints.

A spec's `frozen` is either a part of an imported pipeline, with the network's `module` that it fills, or the `id` of a
file beside the checkpoint. For the latter it also holds the path as `file`, which isn't stored.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from fmrun.data.pretrained.pipelines import read_weights
from fmrun.errors import UserError, require
from fmrun.files import atomic, digest
from fmrun.options import Options


def weights_checksum(weights: Mapping[str, Tensor]) -> str:
    hasher = hashlib.sha256()
    for value in weights.values():
        hasher.update(value.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def id_of(weights: Mapping[str, Tensor]) -> str:
    return digest(weights_checksum(dict(sorted(weights.items()))), sorted(weights))


def beside(frozen: Options | None, checkpoint: Path) -> Options | None:
    if not frozen or "id" not in frozen:
        return frozen
    require(str(frozen["id"]).isalnum(), f"{checkpoint} is damaged: its frozen weights' id is {frozen['id']!r}.")
    return frozen | {"file": str(checkpoint.absolute().with_name(f"frozen-{frozen['id']}.safetensors"))}


def as_stored(frozen: Options | None) -> Options | None:
    return frozen and {key: value for key, value in frozen.items() if key != "file"}


def read_frozen(frozen: Options) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    if "part" in frozen:
        return {f"{frozen['module']}.{name}": weight for name, weight in read_weights(frozen).items()}
    try:
        weights = {name: weight.clone() for name, weight in load_file(frozen["file"]).items()}
    except FileNotFoundError, SafetensorError:
        weights = {}
    if id_of(weights) != frozen["id"]:
        raise UserError(
            f"{frozen['file']} is missing or damaged. It holds the weights that this model's adapters change."
        )
    return weights


def write_frozen(frozen: Options | None, weights: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save_file

    if frozen and "file" in frozen and not Path(frozen["file"]).exists():
        with atomic(Path(frozen["file"])) as draft:
            save_file({name: weight.cpu().contiguous() for name, weight in weights.items()}, draft)


def keep_beside(frozen: Options | None, checkpoint: Path) -> None:
    """For a checkpoint in another folder than the file, such as a student's or an export."""
    there = beside(frozen, checkpoint)
    if frozen and there and "file" in there and not Path(there["file"]).exists():
        with atomic(Path(there["file"])) as draft:
            try:
                os.link(frozen["file"], draft)
            except OSError:  # another file system, or one without links
                shutil.copyfile(frozen["file"], draft)

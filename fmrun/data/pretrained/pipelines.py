"""The parts of a diffusers pipeline, each a model folder of its own: FOLDER/vae, or on Hugging Face OWNER/NAME/vae."""

from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor, float32

from fmrun.data.pretrained.hub import checksums, loading, locate, require_unchanged
from fmrun.errors import import_extra, require
from fmrun.files import read_json

Part = dict[str, Any]  # its name as "part", and its files' checksums as "sha256"
EXAMPLE = "stabilityai/stable-diffusion-3.5-medium"
WEIGHTS = "diffusion_pytorch_model.safetensors"


def folder_of(model: str) -> str:
    """As `locate`, but a part on Hugging Face is downloaded, since the libraries have no name for it."""
    located = locate(model)
    return located if Path(located).is_dir() or located.count("/") != 2 else downloaded(located)


@cache
def downloaded(part: str) -> str:
    pipeline, _, folder = part.rpartition("/")
    wanted = [f"{folder}/*.{extension}" for extension in ("json", "txt", "model", "safetensors")]
    with loading("diffusers", part, EXAMPLE):
        hub = import_extra("huggingface_hub", "pretrained")
        return str(Path(hub.snapshot_download(pipeline, allow_patterns=wanted, ignore_patterns="*.fp16*"), folder))


def part_of(pipeline: str, name: str) -> Part:
    part = locate(f"{locate(pipeline)}/{name}")
    return {"part": part, "sha256": checksums(folder_of(part))}


def checked_folder(part: Part) -> str:
    require(
        Path(part["part"]).is_dir() or not Path(part["part"]).is_absolute(),
        f"'{part['part']}' is gone, and this model holds only its checksums. Put it back, or a link to it.",
    )
    folder = folder_of(part["part"])
    require_unchanged(folder, part["sha256"])
    return folder


def read_weights(part: Part) -> dict[str, Tensor]:
    """A diffusers model's, in float32, without building it."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    folder = Path(checked_folder(part))
    index = folder / f"{WEIGHTS}.index.json"
    weights: dict[str, Tensor] = {}
    for file in sorted(set(read_json(index)["weight_map"].values())) if index.exists() else [WEIGHTS]:
        require(file in part["sha256"] and (folder / file).exists(), f"'{part['part']}' has no {file}.")
        with loading("diffusers", part["part"], EXAMPLE):
            try:
                # Copied, because a map would follow later changes to the file.
                weights |= {name: each.to(float32, copy=True) for name, each in load_file(folder / file).items()}
            except SafetensorError as error:
                raise ValueError(f"{file} is damaged: {error}") from error
    return weights

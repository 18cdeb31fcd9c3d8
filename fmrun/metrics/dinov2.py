"""DINOv2's class token (Oquab et al. 2023), with the preprocessing of Stein et al. 2023."""

import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from fmrun.errors import UserError, import_extra, require
from fmrun.files import read_json
from fmrun.hardware import linear
from fmrun.metrics.extractor import Extractor, as_rgb, sha256

WIDTHS = {"dinov2-small": 384, "dinov2-large": 1024}
FILES = ("config.json", "model.safetensors")
PATCH, LARGEST_SIDE = 14, 1036
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_dinov2(name: str, weights: str | None, resolution: int | None, device: torch.device) -> Extractor:
    side = 224 if resolution is None else resolution
    require(
        0 < side <= LARGEST_SIDE and side % PATCH == 0,
        f"resolution={side} must be a multiple of {PATCH} up to {LARGEST_SIDE}, such as 112 or 224.",
    )
    folder = Path(weights).expanduser() if weights else _download(name)
    network = _network(name, folder, side).to(device)
    # bfloat16 moves the kernel distance by over 1%; float16, with three more bits, by under 0.1%.
    reduced = device.type == "cuda"
    mean, deviation = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=device)[..., None, None]

    def embed(images: Tensor) -> Tensor:
        # On uint8 with antialiasing this is Pillow's bicubic resize.
        resized = F.interpolate(as_rgb(images), (side, side), mode="bicubic", antialias=True).to(device)
        with torch.autocast(device.type, torch.float16, enabled=reduced):
            return network((resized - mean) / deviation).pooler_output

    protocol = {
        "name": name.replace("-", "_"),
        "weights_sha256": sha256(folder / "model.safetensors"),
        "layer": "normalised class token",
        "resolution": side,
        "resize": "bicubic, as Pillow",
        "positions": "resized as DINOv2's own code does",
        "precision": "float16" if reduced else "float32",
    }
    tokens_per_batch = 2048 if device.type == "cpu" else 32768  # a CPU is fastest within its cache
    return Extractor(protocol, embed, device, max(1, tokens_per_batch // (side // PATCH) ** 2), WIDTHS[name])


def _network(name: str, folder: Path, side: int) -> nn.Module:
    problem = f"{str(folder)!r} must be a folder with the {' and '.join(FILES)} of facebook/{name}."
    try:
        config = read_json(folder / "config.json")
        require(config.get("model_type") == "dinov2" and config["hidden_size"] == WIDTHS[name], problem)
        transformers = import_extra("transformers", "pretrained")
        transformers.logging.disable_progress_bar()
        with torch.random.fork_rng(devices=[]):
            network, loaded = transformers.Dinov2Model.from_pretrained(
                folder, use_safetensors=True, local_files_only=True, output_loading_info=True
            )
    except (OSError, json.JSONDecodeError, RuntimeError, SafetensorError) as error:
        raise UserError(problem) from error
    require(not loaded["missing_keys"], problem)
    network = network.float().eval().requires_grad_(False)
    # Positions that already fit the picture are left alone by transformers, whose resizing isn't the reference's.
    embeddings = network.embeddings
    embeddings.position_embeddings.data = _resize_positions(embeddings.position_embeddings, side // PATCH)
    if torch.backends.cpu.get_cpu_capability() == "AVX512":  # which on AMD only oneDNN uses
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                layer.__class__ = _OneDnnLinear
    return network


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def _resize_positions(positions: Tensor, patches: int) -> Tensor:
    """The reference scales by (patches + 0.1) / trained, which samples the grid at other places than a size does."""
    trained = math.isqrt(positions.shape[1] - 1)
    if patches == trained:
        return positions
    grid = positions[:, 1:].mT.unflatten(2, (trained, trained))
    grid = F.interpolate(grid, scale_factor=(patches + 0.1) / trained, mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).mT], 1)


def _download(name: str) -> Path:
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        paths = [hub.hf_hub_download(f"facebook/{name}", file) for file in FILES]
    except OSError as error:
        raise UserError(
            f"facebook/{name} could not be downloaded ({type(error).__name__}). "
            f"Pass weights=FOLDER with its {' and '.join(FILES)}, or choose other features."
        ) from error
    return Path(paths[0]).parent

"""DINOv2's class token (Oquab et al. 2023), with the preprocessing of Stein et al. 2023."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fmrun.errors import UserError, import_extra, require
from fmrun.files import read_json
from fmrun.hardware import linear
from fmrun.metrics.extractor import Extractor, as_rgb, sha256

WIDTHS = {"dinov2-small": 384, "dinov2-large": 1024}
FILES = ("config.json", "model.safetensors")
PATCH = 14
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_dinov2(name: str, weights: str | None, resolution: int | None, device: torch.device) -> Extractor:
    side = 224 if resolution is None else resolution
    require(
        side > 0 and side % PATCH == 0,
        f"resolution={side} must be a positive multiple of {PATCH}, such as 112 or 224.",
    )
    folder = Path(weights).expanduser() if weights else _download(name)
    network = _network(name, folder, side, device)
    # bfloat16 moves the kernel distance by over 1%; float16, with three more bits, by under 0.1%.
    reduced = device.type == "cuda"
    mean, deviation = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=device)[..., None, None]

    def embed(images: Tensor) -> Tensor:
        # On uint8 with antialiasing this is Pillow's bicubic resize.
        resized = F.interpolate(as_rgb(images), (side, side), mode="bicubic", antialias=True).to(device)
        with torch.autocast(device.type, torch.float16, enabled=reduced):
            return network((resized - mean) / deviation)

    protocol = {
        "name": name.replace("-", "_"),
        "weights_sha256": sha256(folder / "model.safetensors"),
        "layer": "normalised class token",
        "resolution": side,
        "resize": "bicubic, as Pillow",
        "precision": "float16" if reduced else "float32",
    }
    tokens_per_batch = 2048 if device.type == "cpu" else 32768  # a CPU is fastest within its cache
    return Extractor(protocol, embed, device, batch_size=max(1, tokens_per_batch // (side // PATCH) ** 2))


class VisionTransformer:
    """The forward pass on Hugging Face's weights, for one resolution and for the class token alone."""

    def __init__(self, weights: dict[str, Tensor], depth: int, heads: int, side: int) -> None:
        self.weights, self.depth, self.heads = weights, depth, heads
        positions = weights["embeddings.position_embeddings"]
        trained_side = math.isqrt(positions.shape[1] - 1)
        grid = positions[:, 1:].mT.unflatten(2, (trained_side, trained_side))
        self.positions = F.interpolate(grid, side // PATCH, mode="bicubic").flatten(2).mT
        self.class_token = weights["embeddings.cls_token"] + positions[:, :1]

    def __call__(self, images: Tensor) -> Tensor:
        patches = F.conv2d(images, *self.affine("embeddings.patch_embeddings.projection"), stride=PATCH)
        x = torch.cat([self.class_token.expand(len(images), 1, -1), patches.flatten(2).mT + self.positions], 1)
        for index in range(self.depth):
            # Nothing reads the patches after the last block, so it updates only the class token.
            x = self.block(f"encoder.layer.{index}", x, kept=1 if index == self.depth - 1 else x.shape[1])
        return self.norm("layernorm", x[:, 0])

    def block(self, name: str, x: Tensor, kept: int) -> Tensor:
        h = self.norm(f"{name}.norm1", x)
        query, key, value = (
            self.linear(f"{name}.attention.attention.{part}", tokens).unflatten(2, (self.heads, -1))
            for part, tokens in (("query", h[:, :kept]), ("key", h), ("value", h))
        )
        h = F.scaled_dot_product_attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2))
        h = self.linear(f"{name}.attention.output.dense", h.transpose(1, 2).flatten(2))
        x = x[:, :kept].addcmul(h, self.weights[f"{name}.layer_scale1.lambda1"])
        h = F.gelu(self.linear(f"{name}.mlp.fc1", self.norm(f"{name}.norm2", x)))
        return x.addcmul(self.linear(f"{name}.mlp.fc2", h), self.weights[f"{name}.layer_scale2.lambda1"])

    def linear(self, name: str, x: Tensor) -> Tensor:
        return linear(x, *self.affine(name))

    def norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self.affine(name), eps=1e-6)

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def _network(name: str, folder: Path, side: int, device: torch.device) -> VisionTransformer:
    problem = f"{str(folder)!r} must be a folder with the {' and '.join(FILES)} of facebook/{name}."
    try:
        config = read_json(folder / "config.json")
        tensors = load_file(folder / "model.safetensors")
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(problem) from error
    require(config.get("model_type") == "dinov2" and config["hidden_size"] == WIDTHS[name], problem)
    require("encoder.layer.0.attention.attention.query.weight" in tensors, problem)
    weights = {key: tensor.to(device, torch.float32) for key, tensor in tensors.items()}
    return VisionTransformer(weights, config["num_hidden_layers"], config["num_attention_heads"], side)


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

"""A U-Net from Hugging Face's diffusers, behind the same interface as the other networks."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.errors import UserError, import_extra, require
from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import SpanEmbedding
from fmrun.nets.config import check, check_image
from fmrun.nets.convolutions import channels_last
from fmrun.nets.layers import zeroed
from fmrun.options import Options, default


class DiffusersUNet(nn.Module):
    """`diffusers.UNet2DModel`, mapping x (n, C, H, W) and t (n,) to (n, outputs C, H, W).

    Its timesteps count down from `train_steps` - 1, the noise, to 0, so t becomes the fractional timestep
    (1 - t) train_steps - 1, and no less than 0.
    """

    def __init__(
        self,
        shape: Sequence[int],
        *,
        outputs: int = 1,
        classes: int = 0,
        text_width: int = 0,
        two_times: bool = False,
        config: Mapping[str, Any] | None = None,
        train_steps: int = default("architecture", "diffusers", "train_steps"),
    ) -> None:
        super().__init__()
        check_image("diffusers", shape)
        require(
            not classes and not text_width,
            "architecture=diffusers takes no classes or text. Use condition=none, or architecture=unet.",
        )
        check("train_steps", train_steps, train_steps >= 1, "a whole number, 1 or more")
        model = import_extra("diffusers", "pretrained").UNet2DModel
        try:
            self.unet = model.from_config(small_config(shape, outputs) if config is None else dict(config))
        except (TypeError, ValueError) as error:
            raise UserError(f"architecture.config does not describe a UNet2DModel: {error}") from error
        # With diffusers' own defaults written out, a stored run survives a change to them.
        settings = public_config(self.unet)
        check_settings(settings, shape[0], outputs)
        zeroed(self.unet.conv_out)
        self.two_times = two_times
        if two_times:  # diffusers adds whatever this makes of `class_labels` to the time's embedding
            self.unet.class_embedding = SpanEmbedding(self.unet.time_embedding.linear_2.out_features)
        channels_last(self)
        self.train_steps = train_steps
        self.reduction = 2 ** (len(settings["block_out_channels"]) - 1)
        self.options: Options = {"config": json.loads(json.dumps(settings)), "train_steps": train_steps}

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        height, width = x.shape[2:]
        padded = F.pad(x, (0, -width % self.reduction, 0, -height % self.reduction))
        timestep = ((1 - t) * self.train_steps - 1).clamp(min=0)
        span = cond.get("span", t.new_zeros(1)) if self.two_times else None
        return self.unet(padded, timestep, span, return_dict=False)[0][:, :, :height, :width].to(x.dtype)


def public_config(model: Any) -> Options:
    """A diffusers model's settings, without its notes of where it was loaded from."""
    return {name: value for name, value in model.config.items() if not name.startswith("_")}


def small_config(shape: Sequence[int], outputs: int) -> Options:
    return {
        "sample_size": list(shape[1:]),
        "in_channels": shape[0],
        "out_channels": outputs * shape[0],
        "block_out_channels": [32, 64, 64],
        "down_block_types": ["DownBlock2D"] * 3,
        "up_block_types": ["UpBlock2D"] * 3,
        "layers_per_block": 1,
        "norm_num_groups": 8,
        "attention_head_dim": 32,
    }


def check_settings(settings: Options, channels: int, outputs: int) -> None:
    for name, needed in ("in_channels", channels), ("out_channels", outputs * channels):
        check(f"config.{name}", settings[name], settings[name] == needed, f"{needed} for this data")
    for name in "num_class_embeds", "class_embed_type":
        check(f"config.{name}", settings[name], settings[name] is None, "null, as no classes are passed")
    embedding = settings["time_embedding_type"]
    check("config.time_embedding_type", embedding, embedding == "positional", "positional")

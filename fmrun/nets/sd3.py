"""Stable Diffusion 3's transformer from diffusers, behind the same interface as the other networks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fmrun.errors import import_extra, require
from fmrun.flow.flow import Cond
from fmrun.nets.recipe import Recipe


class SD3(nn.Module):
    """Maps latents (n, C, H, W), t (n,), "text" (n, text_tokens, width) and "pooled" (n, width) to a velocity.

    Its own time runs the other way, from noise at `train_steps` to data at 0, and so does its output. The null
    condition is the empty prompt. It is only ever built to be loaded, so its weights start uninitialised.
    """

    recipe = Recipe(steps=1000, batch_size=8, optimizer="adamw", muon_lr=5e-4, adamw_lr=2e-4)
    lora_layers = ("to_q", "to_k", "to_v", "to_out.0", "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")
    takes_any_size = True
    null_text: Tensor
    null_pooled: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        *,
        config: dict[str, Any],
        text_tokens: int,
        train_steps: int,
        shift: float,
        checkpointing: bool,
        outputs: int = 1,
        text_width: int = 0,
        **other_inputs: int,
    ) -> None:
        super().__init__()
        require(not other_inputs.pop("two_times", False), "Stable Diffusion 3 takes one time, so it is no flow map.")
        require(not other_inputs.pop("augmentation_width", 0), "Stable Diffusion 3 takes no augment=. Leave it out.")
        require(
            outputs == 1 and shape[0] == config["in_channels"] and not any(other_inputs.values()),
            "Stable Diffusion 3 is told only text. Use condition=text or condition=none.",
        )
        patch, most = config["patch_size"], config["patch_size"] * config["pos_embed_max_size"]
        require(
            all(side % patch == 0 and side <= most for side in shape[1:]),
            f"The latents are {shape[1]}x{shape[2]}, and this transformer needs sides that are multiples of {patch}, "
            f"up to {most}. Change dataset.size.",
        )
        self.train_steps, self.shift = train_steps, shift
        self.register_buffer("null_text", torch.zeros(text_tokens, config["joint_attention_dim"]))
        self.register_buffer("null_pooled", torch.zeros(config["joint_attention_dim"]))
        model = import_extra("diffusers", "pretrained").SD3Transformer2DModel
        with torch.device("meta"):
            self.transformer = model.from_config(config)
        self.transformer.to_empty(device=self.null_text.device)
        if checkpointing:
            # It has no dropout, and reading a generator's state would keep a step from being a CUDA graph.
            self.transformer.enable_gradient_checkpointing(
                partial(checkpoint, use_reentrant=False, preserve_rng_state=False)
            )

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        text, pooled = self.null_text.expand(len(x), -1, -1), self.null_pooled.expand(len(x), -1)
        if "text" in cond:
            keep = cond["keep"] if "keep" in cond else x.new_ones(len(x), dtype=torch.bool)
            text = torch.where(keep[:, None, None], cond["text"], text)
            pooled = torch.where(keep[:, None], cond["pooled"], pooled)
        pooled = pooled[:, : self.transformer.config.pooled_projection_dim]
        return -self.transformer(x, text, pooled, (1 - t) * self.train_steps, return_dict=False)[0].to(x.dtype)

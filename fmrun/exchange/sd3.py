"""Stable Diffusion 3 (Esser et al., arXiv 2403.03206) is a flow on the linear path, in an autoencoder's latents."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fmrun.data.codecs import Standardize
from fmrun.data.pretrained.autoencoder import Autoencoder
from fmrun.data.pretrained.hub import loading, locate
from fmrun.data.pretrained.pipelines import EXAMPLE, Part, checked_folder, part_of, read_weights
from fmrun.data.pretrained.sd3_text import ENCODERS, T5, SD3TextEncoder
from fmrun.errors import import_extra, require
from fmrun.exchange.card import write_card, write_index
from fmrun.model.model import Model
from fmrun.model.parts import copy_model
from fmrun.model.spec import LINEAR, Spec
from fmrun.nets.diffusers import public_config
from fmrun.nets.frozen import adapter_weights, base_weights
from fmrun.options import defaults

PIPELINE, SCHEDULER, TRANSFORMER = (
    "StableDiffusion3Pipeline",
    "FlowMatchEulerDiscreteScheduler",
    "SD3Transformer2DModel",
)
PIPELINES, ARCHITECTURE = (PIPELINE,), "sd3"
PREVIEWED = "a boat"
USE = """import torch
from diffusers import StableDiffusion3Pipeline

device = "cuda" if torch.cuda.is_available() else "cpu"
pipe = StableDiffusion3Pipeline.from_pretrained({location}).to(device)
{adapter}picture = pipe("a boat", height={height}, width={width}, guidance_scale={guidance}).images[0]
"""
LOAD_ADAPTER = 'pipe.load_lora_weights(".", weight_name="pytorch_lora_weights.safetensors")\n'


def imported(name: str, index: dict[str, Any], device: torch.device) -> tuple[Spec, nn.Module]:
    def supported(condition: object, what: str) -> None:
        require(condition, f"model={name!r} {what}, so it can't be imported as Stable Diffusion 3.")

    pipeline = locate(name)
    present = {key: kind for key, kind in index.items() if isinstance(kind, list | tuple) and all(kind)}
    tokenizers = [key for key in ENCODERS if key != T5 or ENCODERS[key][0] in present]
    text_parts = [part for key in tokenizers for part in (key, ENCODERS[key][0])]
    for part in ("transformer", "vae", "scheduler", *text_parts):
        supported(part in present, f"has no {part}")
    for part, kind in ("transformer", TRANSFORMER), ("vae", "AutoencoderKL"), ("scheduler", SCHEDULER):
        supported(present[part][1] == kind, f"has a {present[part][1]} as its {part}")
    with loading("diffusers", pipeline, EXAMPLE) as diffusers:
        scheduler = getattr(diffusers, SCHEDULER).from_pretrained(pipeline, subfolder="scheduler").config
        model = getattr(diffusers, TRANSFORMER)
        with torch.device("meta"):
            empty = model.from_config(model.load_config(pipeline, subfolder="transformer"))
    # With diffusers' own defaults written out, a stored run survives a change to them.
    config = json.loads(json.dumps(public_config(empty)))
    supported(
        not (scheduler.use_dynamic_shifting or scheduler.invert_sigmas), "shifts its times by size, or inverts them"
    )
    supported(config["pos_embed_max_size"], "states no pos_embed_max_size")
    supported(empty.out_channels == config["in_channels"], "takes more channels than it draws")
    supported("quantization_config" not in config, "is quantised")

    frozen = part_of(pipeline, "transformer") | {"module": "transformer"}
    weights = read_weights(frozen)
    missing = [key for key in empty.state_dict() if key not in weights]
    supported(not missing, f"has no weights for {', '.join(missing[:1])}")
    parts = {part: part_of(pipeline, part) | {"kind": list(present[part])} for part in text_parts}
    width = config["joint_attention_dim"]
    null = torch.tensor(SD3TextEncoder(parts, width, device).cached_rows([""], np.float32)[0])
    architecture = {"name": ARCHITECTURE, "config": config, "text_tokens": len(null) - 1}
    architecture |= {"train_steps": scheduler.num_train_timesteps, "shift": float(scheduler.shift)}
    spec = Spec(
        shape=[config["in_channels"], config["sample_size"], config["sample_size"]],
        modality=latents_of(part_of(pipeline, "vae")),
        architecture=architecture | defaults("architecture", ARCHITECTURE),
        interpolant=LINEAR,
        target="velocity",
        gaussian=True,
        variances=None,
        spread=float(scheduler.shift) ** 3,  # at which solver=auto chooses the scheduler's own shift
        condition={"name": "sd3_text", **defaults("condition", "sd3_text"), "parts": parts, "width": width}
        | {"prompts": [PREVIEWED]},
        frozen=frozen,
    )
    network = spec.build_network(frozen={f"transformer.{key}": weight for key, weight in weights.items()})
    network.load_state_dict({"network.null_text": null[:-1], "network.null_pooled": null[-1]})
    return spec, network


def latents_of(vae: Part) -> dict[str, Any]:
    config = Autoencoder(vae["part"]).network.config
    codec = Standardize(config.shift_factor or 0.0, 1 / config.scaling_factor).state()
    return {
        "name": "vae",
        "model": vae["part"],
        "codec": codec,
        "channels": config.out_channels,
        "sha256": vae["sha256"],
    }


class Exporter:
    """An adapter on an imported transformer is written alone. Anything else is written as a whole pipeline."""

    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, model.spec
        self.original = self.spec.frozen if self.spec.frozen and "part" in self.spec.frozen else None
        self.adapter_only = bool(self.spec.lora and self.original)
        require(
            self.adapter_only or "parts" in self.spec.condition,
            "This model was trained with condition=none, so it has no text encoders to make a pipeline with.",
        )

    def write(self, out: Path) -> None:
        diffusers = import_extra("diffusers", "pretrained")
        if not self.adapter_only:
            self.write_pipeline(out, diffusers)
        if self.spec.lora:
            # diffusers names a layer within the transformer, and leaves out peft's name for the adapter.
            layers = {
                name.removeprefix("transformer.").replace(".default.", "."): weight.cpu().contiguous()
                for name, weight in adapter_weights(self.model.network).items()
            }
            getattr(diffusers, PIPELINE).save_lora_weights(out, transformer_lora_layers=layers)
        self.write_card(out)

    def write_pipeline(self, out: Path, diffusers: Any) -> None:
        architecture, modality = self.spec.architecture, self.spec.modality
        parts = self.spec.condition["parts"] | {"vae": {"part": modality["model"], "sha256": modality["sha256"]}}
        for name, part in (parts | ({"transformer": self.original} if self.original else {})).items():
            copy_model(Path(checked_folder(part)), out / name)
        if not self.original:
            with torch.device("meta"):
                transformer = getattr(diffusers, TRANSFORMER).from_config(architecture["config"])
            weights = base_weights(self.model.network)
            own = {name: weights[f"transformer.{name}"].cpu() for name in transformer.state_dict()}
            transformer.load_state_dict(own, assign=True)
            transformer.save_pretrained(out / "transformer")
        scheduler = getattr(diffusers, SCHEDULER)(architecture["train_steps"], architecture["shift"])
        scheduler.save_pretrained(out / "scheduler")
        kinds: dict[str, Any] = {T5: [None, None], ENCODERS[T5][0]: [None, None]}
        kinds |= {name: part["kind"] for name, part in self.spec.condition["parts"].items()}
        kinds |= {"transformer": ["diffusers", TRANSFORMER], "scheduler": ["diffusers", SCHEDULER]}
        write_index(out, PIPELINE, kinds | {"vae": ["diffusers", "AutoencoderKL"]}, diffusers.__version__)

    def write_card(self, out: Path) -> None:
        spec, model = self.spec, self.model
        metadata: dict[str, Any] = {"pipeline_tag": "text-to-image", "tags": ["sd3", "lora"] if spec.lora else ["sd3"]}
        title, about, location = "Stable Diffusion 3", "A whole pipeline.", '"."'
        if self.adapter_only and self.original:
            files = [f"- `{file}`: `{sha}`" for file, sha in self.original["sha256"].items() if "safetensors" in file]
            title, location = "An adapter (LoRA) for Stable Diffusion 3", '"BASE"'
            about = "It was trained on the transformer whose files have these SHA-256 checksums:\n\n" + "\n".join(files)
            if Path(self.original["part"]).is_absolute():
                about += "\n\nBelow, BASE is the folder or the name of a pipeline that has them."
            else:
                metadata["base_model"] = self.original["part"].rpartition("/")[0]
                location = json.dumps(metadata["base_model"])
        if "parts" in spec.condition and T5 not in spec.condition["parts"]:
            location += ", text_encoder_3=None, tokenizer_3=None"
        height, width, _ = model.modality.own_shape(spec.shape, model.device)
        adapter = LOAD_ADAPTER if spec.lora else ""
        guidance = 5.0 if spec.baked_guidance is None else 1.0  # a student's null condition is stale
        code = USE.format(location=location, adapter=adapter, height=height, width=width, guidance=guidance)
        write_card(out, model, title, about, code, **metadata)

"""A diffusers DDPM is a flow on a variance-preserving path, and most flows on its U-Net can be written as one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fmrun.data.codecs import Pixels
from fmrun.data.pretrained.hub import load_frozen, loading, locate
from fmrun.errors import UserError, import_extra, require
from fmrun.exchange.card import write_card, write_index
from fmrun.flow.flow import Flow
from fmrun.model.model import Model
from fmrun.model.spec import LINEAR, Spec
from fmrun.nets.diffusers import public_config

PIPELINES, ARCHITECTURE = ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline"), "diffusers"
SCHEDULERS = ("DDPMScheduler", "DDIMScheduler", "PNDMScheduler")
EXAMPLE = "google/ddpm-cifar10-32"
# Per root of a value: photographs in [-1, 1] have a deviation of 0.5, with 30% of the variance on one axis.
PHOTOGRAPH_SPREAD = 0.27
TARGETS: dict[str, Any] = {"epsilon": "noise", "v_prediction": "v", "sample": "data"}
USUAL_STEPS = 50
AS_PIPELINE = """from diffusers import DDIMPipeline

picture = DDIMPipeline.from_pretrained(".")(num_inference_steps={steps}).images[0]
"""
AS_LOOP = """import torch
from diffusers import {scheduler}, UNet2DModel

unet = UNet2DModel.from_pretrained(".", subfolder="unet").requires_grad_(False)
scheduler = {scheduler}.from_pretrained(".", subfolder="scheduler")
scheduler.set_timesteps({steps})
x = torch.randn(4, {shape})
for t in scheduler.timesteps:
    x = scheduler.step(unet(x, {timestep}).sample, t, x).prev_sample
mean, scale = {mean}, {scale}
samples = torch.tensor(mean).view(-1, 1, 1) + torch.tensor(scale).view(-1, 1, 1) * x  # {units}
"""


def imported(name: str, index: dict[str, Any], device: torch.device) -> tuple[Spec, nn.Module]:
    unet, scheduler = download(name)
    config = public_config(unet)
    size, channels = config["sample_size"], config["in_channels"]
    require(size, f"model={name!r} doesn't state its sample_size.")
    height, width = (size, size) if isinstance(size, int) else size
    spec = Spec(
        shape=[channels, height, width],
        architecture={"name": ARCHITECTURE, "config": config, "train_steps": len(scheduler.alphas_cumprod)},
        interpolant={"name": "ddpm", "alphas_cumprod": scheduler.alphas_cumprod.tolist()},
        target=TARGETS[scheduler.config.prediction_type],
        gaussian=True,
        variances=None,
        modality={"name": "pictures", "codec": Pixels([127.5], [127.5], (height, width, channels)).state()},
        spread=round(PHOTOGRAPH_SPREAD * (channels * height * width) ** 0.5, 1),
    )
    network: Any = spec.build_network()
    network.unet.load_state_dict(unet.state_dict())
    return spec, network


def download(name: str) -> tuple[Any, Any]:
    """The U-Net and its scheduler, from a pipeline with or without subfolders."""
    model = locate(name)

    def supported(condition: object, what: str) -> None:
        require(condition, f"model={name!r} {what}. Of DDPMs, only unconditional ones on pixels can be imported.")

    with loading("diffusers", model, EXAMPLE) as diffusers:
        try:
            config, folders = (diffusers.UNet2DModel.load_config(model, subfolder="unet"), ("unet", "scheduler"))
        except OSError:
            config, folders = diffusers.UNet2DModel.load_config(model), ("", "")
        schedule = diffusers.DDPMScheduler.load_config(model, subfolder=folders[1] or None)
        supported(config.get("_class_name") == "UNet2DModel", f"holds a {config.get('_class_name')}")
        supported(schedule.get("_class_name") in SCHEDULERS, f"uses a {schedule.get('_class_name')}")
        supported(not (config.get("num_class_embeds") or config.get("class_embed_type")), "takes class labels")
        supported(config.get("time_embedding_type", "positional") == "positional", "has no continuous time")
        supported(config.get("in_channels") == config.get("out_channels"), "also predicts a variance")
        scheduler = diffusers.DDPMScheduler.from_config(schedule)
        supported(scheduler.config.prediction_type in TARGETS, f"predicts {scheduler.config.prediction_type}")
        unet = load_frozen(diffusers.UNet2DModel, model, subfolder=folders[0] or None, low_cpu_mem_usage=False)
    return unet, scheduler


@dataclass(frozen=True)
class Schedule:
    """How diffusers is to drive the network."""

    scheduler: str
    config: dict[str, Any]
    sign: float  # of the output that the scheduler wants, against the network's
    unit: float = 1.0  # of its samples, in model space
    timestep: str = "t"  # what the U-Net is told, in terms of the scheduler's


def as_diffusion(flow: Flow, steps: int) -> Schedule:
    """Preconditioning makes any path a variance-preserving one, on data of unit variance, and the output into its v."""
    point = flow.point(1 - torch.arange(1, steps + 1, dtype=torch.float64) / steps)
    unit, gain = flow.variances[1] ** 0.5 if flow.variances else 1.0, flow.gain(point)
    signal, noise = gain * point.b * unit, gain * point.s
    zero, one = torch.zeros_like(gain), torch.ones_like(gain)
    # The estimate of the data, as weights on the network's input and its output: fmrun's, and each of diffusers'.
    ours = torch.stack([flow.read(1 / gain, point, zero, point.data), flow.read(zero, point, one, point.data)]) / unit
    theirs = {"v_prediction": (signal, -noise), "epsilon": (1 / signal, -noise / signal), "sample": (zero, one)}
    preserves_variance = torch.allclose(signal.hypot(noise), one)
    for prediction, (of_input, of_output) in theirs.items():
        for sign in 1.0, -1.0:
            if preserves_variance and torch.allclose(ours, torch.stack([of_input, sign * of_output]), atol=1e-6):
                alphas_cumprod = signal.square().clamp(min=1e-12)  # diffusers divides by it
                betas = 1 - alphas_cumprod / torch.cat([one[:1], alphas_cumprod[:-1]])
                config = {"trained_betas": betas.tolist(), "prediction_type": prediction}
                return Schedule(
                    "DDIMScheduler", config | {"clip_sample": False, "timestep_spacing": "trailing"}, sign, unit
                )
    raise UserError("No scheduler of diffusers has this model's path and target. Train with precondition=true.")


class Exporter:
    """The U-Net and a scheduler. They make a pipeline only if pixels are in [-1, 1], as pipelines assume."""

    def __init__(self, model: Model) -> None:
        self.model, spec = model, model.spec
        network: Any = model.network

        def exportable(condition: object, what: str) -> None:
            require(condition, f"format=diffusers can't express {what}. Leave out format=.")

        exportable(spec.modality["name"] in ("pictures", "fields"), f"codec={spec.modality['name']}")
        exportable(not model.condition.inputs, f"condition={spec.condition['name']} for a U-Net")
        exportable(not spec.blend, "blend=true")
        exportable(not spec.two_times, "the second time that a flow map's student takes")
        exportable(not spec.base, "a student whose teacher had another path")
        exportable(
            all(side % network.reduction == 0 for side in spec.shape[1:]),
            f"pictures whose sides aren't multiples of {network.reduction}",
        )
        self.steps = spec.architecture["train_steps"]
        if spec.interpolant == LINEAR and spec.target == "velocity" and not spec.variances:
            self.schedule = Schedule("FlowMatchEulerDiscreteScheduler", {}, -1.0, timestep="(t - 1).clamp(min=0)")
        else:
            model.flow().require_conversions("format=diffusers")
            self.schedule = as_diffusion(model.flow(), self.steps)

    def write(self, out: Path) -> None:
        diffusers, schedule, spec = import_extra("diffusers", "pretrained"), self.schedule, self.model.spec
        weights = {name.removeprefix("unet."): weight for name, weight in self.model.network.state_dict().items()}
        weights |= {name: schedule.sign * weights[name] for name in ("conv_out.weight", "conv_out.bias")}
        with torch.random.fork_rng(devices=[]):
            unet = diffusers.UNet2DModel.from_config(spec.architecture["config"] | {"sample_size": self.sample_size})
        unet.load_state_dict(weights)
        unet.save_pretrained(out / "unet")
        getattr(diffusers, schedule.scheduler)(self.steps, **schedule.config).save_pretrained(out / "scheduler")

        codec = spec.modality["codec"]
        mean, scale = np.ravel(codec["mean"]), schedule.unit * np.ravel(codec["scale"])
        # DDIM's trailing timesteps are evenly spaced only if their number divides the whole.
        steps = max(count for count in range(1, USUAL_STEPS + 1) if self.steps % count == 0)
        is_signed = self.model.modality.has_images and np.all(mean == 127.5) and np.all(scale == 127.5)
        if is_signed and schedule.scheduler == "DDIMScheduler":
            parts = {"unet": ["diffusers", "UNet2DModel"], "scheduler": ["diffusers", schedule.scheduler]}
            write_index(out, "DDIMPipeline", dict(parts), diffusers.__version__)
            about, code = "A whole pipeline.", AS_PIPELINE.format(steps=steps)
        else:
            about = (
                "A U-Net and its scheduler. No pipeline of diffusers scales samples as it needs, so it has this loop."
            )
            units = "levels from 0 to 255" if self.model.modality.has_images else "in the data's units"
            values = {"shape": str(spec.shape)[1:-1], "mean": mean.tolist(), "scale": scale.tolist(), "units": units}
            code = AS_LOOP.format(scheduler=schedule.scheduler, timestep=schedule.timestep, steps=steps, **values)
        write_card(
            out, self.model, "An unconditional U-Net", about, code, pipeline_tag="unconditional-image-generation"
        )

    @property
    def sample_size(self) -> int | list[int]:
        _, height, width = self.model.spec.shape
        return height if height == width else [height, width]

"""The settings of the commands that only turn files into others."""

from typing import Literal

from fmrun.options import REQUIRED
from fmrun.settings.base import CommandSettings, File, setting


class ReportSettings(CommandSettings):
    """Turn a folder of runs into one page, with tables and figures.

    fmrun report runs=DIR
    """

    runs: File = setting("outputs", "a folder with runs anywhere below it")


class ImportSettings(CommandSettings):
    """Convert a diffusers DDPM or Stable Diffusion 3 into a flow.

    fmrun import model=google/ddpm-cifar10-32
    fmrun import model=FOLDER dataset=cifar10 then=[eval]
    """

    takes = ("resume", "then", "dataset")
    makes_model = True

    model: str = setting(REQUIRED, "a diffusers pipeline, by Hugging Face name or folder")


class ExportSettings(CommandSettings):
    """Write a model as safetensors, for sharing.

    fmrun export ckpt=RUN out=my-model
    fmrun export ckpt=RUN format=diffusers
    """

    takes = ("ckpt", "ema_length")
    chainable = shareable = True

    format: Literal["fmrun", "diffusers"] | None = setting(
        None, "diffusers, for Stable Diffusion 3, its adapters and architecture=diffusers; null is fmrun's own"
    )

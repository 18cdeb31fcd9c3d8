"""The settings of the commands that only turn files into others."""

from fmrun.options import REQUIRED
from fmrun.settings.base import CommandSettings, File, setting


class ReportSettings(CommandSettings):
    """Turn a folder of runs into one page, with tables and figures.

    fmrun report runs=DIR
    """

    runs: File = setting("outputs", "a folder with runs anywhere below it")


class ImportSettings(CommandSettings):
    """Convert a diffusers DDPM into a flow.

    fmrun import model=google/ddpm-cifar10-32
    fmrun import model=FOLDER dataset=cifar10 then=[eval]
    """

    takes = ("resume", "then", "dataset")
    makes_model = True

    model: str = setting(REQUIRED, "a diffusers DDPM, by Hugging Face name or folder")


class ExportSettings(CommandSettings):
    """Write a model as safetensors, for sharing.

    fmrun export ckpt=RUN out=my-model
    """

    takes = (
        "ckpt",
        "ema_length",
    )
    chainable = shareable = True

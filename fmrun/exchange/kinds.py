"""Each kind's module has the `PIPELINES` that its `imported` reads, and an `Exporter` for its `ARCHITECTURE`."""

from typing import Any

import torch
from torch import nn

from fmrun.data.pretrained.hub import loading, locate
from fmrun.errors import require
from fmrun.exchange import ddpm, sd3
from fmrun.model.model import Model
from fmrun.model.spec import Spec

KINDS: list[Any] = [ddpm, sd3]


def imported(name: str, device: torch.device) -> tuple[Spec, nn.Module]:
    with loading("diffusers", locate(name), ddpm.EXAMPLE) as diffusers:
        index = diffusers.DiffusionPipeline.load_config(locate(name))
    kinds = [kind for kind in KINDS if index.get("_class_name") in kind.PIPELINES]
    require(
        kinds, f"model={name!r} is a {index.get('_class_name')}. Only DDPMs and Stable Diffusion 3 can be imported."
    )
    return kinds[0].imported(name, index, device)


def exporter(model: Model) -> Any:
    """It has checked that the model can be written, which its `write(folder)` does."""
    name = model.spec.architecture["name"]
    kinds = [kind for kind in KINDS if name == kind.ARCHITECTURE]
    require(
        kinds,
        f"format=diffusers needs Stable Diffusion 3 or architecture=diffusers, and this is {name}. Leave out format=.",
    )
    require(not model.spec.source, "format=diffusers needs a model that starts from noise. Leave out format=.")
    require(
        model.abilities.is_plain_flow,
        "format=diffusers needs a plain flow: no scheduler takes the steps of a distilled model or a flow map.",
    )
    return kinds[0].Exporter(model)

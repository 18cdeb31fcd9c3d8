"""Settings left at null, fitted to the network and the data."""

import math
from typing import TypeVar

import torch

from fmrun.errors import require
from fmrun.hardware import can_compile
from fmrun.model.model import Model
from fmrun.training.settings import Optimization
from fmrun.world import World

Fitted = TypeVar("Fitted", bound=Optimization)

# Compiling takes about a minute. On a CPU it then saves only a sixth of each step.
SECONDS_TO_REPAY_COMPILING = {"cpu": 600, "cuda": 120}
# Rough rates in multiply-adds a second. A timing would be closer, but a seed must decide the result.
RATES = {"cpu": 5e10, "cuda": 2e13}


def fit_settings(settings: Fitted, model: Model, world: World) -> Fitted:
    mlp = model.spec.architecture["name"] == "mlp"
    parameters = model.parameters
    defaults = {
        "steps": None if settings.minutes else 2000 if mlp else 2500,
        "batch_size": 256 if mlp else 64,
        "optimizer": "adamw" if mlp else "muon",
    }
    settings = fill(settings, defaults)
    base = 5e-3 if settings.optimizer == "muon" else 5e-3 if mlp else 2e-3
    assert settings.batch_size
    require(
        settings.batch_size % world.size == 0,
        f"batch_size={settings.batch_size} can't be split evenly over {world.size} devices. Use a multiple.",
    )
    if settings.minutes:
        seconds = 60 * settings.minutes
        settings = settings.model_copy(update={"steps": None})
    else:
        # Each weight serves about one position in sixteen, forwards and twice backwards.
        positions = 1 if mlp else math.prod(model.spec.shape[1:]) / 16
        work = 3 * parameters * positions * (settings.batch_size or 0) * (settings.steps or 0)
        seconds = work / world.size / RATES[world.device.type]
    compiles = can_compile(world.device)
    require(compiles or not settings.compile, "compile=true needs g++, and on a GPU Triton too.")
    repays = seconds >= SECONDS_TO_REPAY_COMPILING[world.device.type] and not (
        mlp and world.device == torch.device("cpu")
    )
    lr = float(f"{base * min(1, 1e6 / parameters) ** 0.4:.2g}")
    return fill(settings, {"lr": lr, "compile": compiles and repays})


def fill(settings: Fitted, values: dict) -> Fitted:
    return settings.model_copy(update={key: v for key, v in values.items() if getattr(settings, key) is None})

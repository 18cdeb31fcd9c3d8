"""The guide and the solver that a command's settings ask for."""

import inspect
from pathlib import Path

from fmrun.errors import require
from fmrun.flow.choice import SolverRequest
from fmrun.flow.guidance import Guide
from fmrun.model.model import Model
from fmrun.options import Options, build, resolve
from fmrun.runs.folder import suggest
from fmrun.settings.shared import Guiding, Solving
from fmrun.world import World


def guide_of(settings: Guiding, scale: float) -> Guide:
    takes = inspect.signature(resolve("guider", settings.guider)).parameters
    name = settings.guider["name"]
    require("scale" in takes or scale == 1, f"guider={name} takes no scale, so guidance= would do nothing.")
    everywhere = settings.guidance_interval == (0, 1)
    require(
        "interval" in takes or everywhere, f"guider={name} takes no interval, so guidance_interval= would do nothing."
    )
    return build("guider", settings.guider, offered={"scale": scale, "interval": settings.guidance_interval})


def request_of(settings: Solving, solver: Options, nfe: int | None) -> SolverRequest:
    return SolverRequest(solver, nfe, settings.grid, settings.shift, settings.straighten)


def guidance_words(settings: Guiding) -> str:
    """The same guidance, for a suggested command."""
    words = [f" guidance={settings.guidance:g}"] if settings.guidance != 1 else []
    if settings.guidance_interval != (0, 1):
        words.append(" 'guidance_interval=[{:g},{:g}]'".format(*settings.guidance_interval))
    if "_target_" in settings.guider:
        options = (
            f" guider.{key}={value}" for key, value in settings.guider.items() if key not in ("name", "_target_")
        )
        words += [f" guider={settings.guider['name']}", *options]
    return "".join(words)


def suggest_sampling(model: Model, run: Path, world: World, options: str = "") -> list[str]:
    """A suggestion runs as printed, so one that needs a file of the user's is only mentioned."""
    command = suggest("sample", "ckpt", run, options)
    if model.condition.needs_request:
        world.say(f"To draw for your own cases, add given=FILE to: {command}")
    return [] if model.condition.needs_request else [command]


def per_sample(total: int, n: int) -> float:
    """A whole number where it is one. An adaptive solver's NFE differs between batches."""
    return total // n if total % n == 0 else round(total / n, 2)

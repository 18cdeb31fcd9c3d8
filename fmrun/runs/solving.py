"""The guide and the solver that a command's settings ask for."""

import inspect
import json
import shlex
from pathlib import Path

from fmrun.errors import require
from fmrun.files import digest
from fmrun.flow.choice import SolverRequest
from fmrun.flow.guidance import Autoguidance, Guide
from fmrun.model.model import Model
from fmrun.options import Options, build, resolve, values_of
from fmrun.runs.hints import suggest
from fmrun.runs.stage import Context
from fmrun.settings.shared import Guiding, Solving, Weight
from fmrun.world import World


class Guides:
    """Builds the guides that a command's settings ask for. `eval` has several scales and weights."""

    def __init__(self, settings: Guiding, context: Context) -> None:
        self.settings = settings
        self.weak = context.load("guide", settings.guide) if settings.guide else None

    def with_input(self, input: str) -> str:
        """A stage's input, and the weak model's weights, which may change under the same path."""
        return digest(input, self.weak.id) if self.weak else input

    def of(self, model: Model, scale: float | None = None, weight: Weight | None = None) -> Guide:
        """By default, at the settings' own scale of CFG and weight of autoguidance."""
        settings = self.settings
        scale = settings.guidance if scale is None else scale
        weight = settings.autoguidance if weight is None else weight
        takes = inspect.signature(resolve("guider", settings.guider)).parameters
        name, interval = settings.guider["name"], settings.guidance_interval
        require("scale" in takes or scale == 1, f"guider={name} takes no scale, so guidance= would do nothing.")
        require(
            "interval" in takes or interval == (0, 1) or weight != 1,
            f"guider={name} takes no interval, so guidance_interval= would do nothing.",
        )
        guide = build("guider", settings.guider, offered={"scale": scale, "interval": interval})
        return model.autoguided(guide, weight, self.weak, interval)


def weight_of(guide: Guide) -> float:
    """The weight of autoguidance, with `auto` resolved."""
    return guide.weight if isinstance(guide, Autoguidance) else 1.0


def request_of(settings: Solving, solver: Options, nfe: int | None) -> SolverRequest:
    return SolverRequest(solver, nfe, settings.grid, settings.shift, settings.straighten)


def guidance_words(settings: Guiding) -> str:
    """The same guidance, for a suggested command."""
    words = [f" guidance={settings.guidance:g}"] if settings.guidance != 1 else []
    if settings.autoguidance != 1:
        words.append(f" autoguidance={settings.autoguidance}")
    if settings.guide:
        words.append(f" guide={shlex.quote(settings.guide)}")
    if settings.guidance_interval != (0, 1):
        words.append(" 'guidance_interval=[{:g},{:g}]'".format(*settings.guidance_interval))
    if "_target_" in settings.guider:
        words.append(f" guider={settings.guider['name']}")
        for key, value in values_of(settings.guider).items():
            words.append(" " + shlex.quote(f"guider.{key}={json.dumps(value, ensure_ascii=False)}"))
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

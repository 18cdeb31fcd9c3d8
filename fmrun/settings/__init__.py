"""Each command's settings, declared once: type, limits, default and help.

Hydra's configs and `--help` are made from these classes. Nothing here imports torch, so that help, and the news of a
mistake, come at once.
"""

from fmrun.settings.base import CommandSettings
from fmrun.settings.distill import DistillSettings
from fmrun.settings.eval import EvalSettings
from fmrun.settings.files import ExportSettings, ImportSettings, ReportSettings
from fmrun.settings.likelihood import LikelihoodSettings
from fmrun.settings.reflow import ReflowSettings
from fmrun.settings.sample import SampleSettings
from fmrun.settings.shared import Teaching
from fmrun.settings.train import TrainSettings
from fmrun.settings.tune import TuneSettings

# A command NAME is carried out by `plan` in fmrun/commands/NAME.py.
COMMANDS: dict[str, type[CommandSettings]] = {
    "train": TrainSettings,
    "sample": SampleSettings,
    "eval": EvalSettings,
    "likelihood": LikelihoodSettings,
    "reflow": ReflowSettings,
    "distill": DistillSettings,
    "tune": TuneSettings,
    "report": ReportSettings,
    "import": ImportSettings,
    "export": ExportSettings,
}
CHAINABLE = [name for name, command in COMMANDS.items() if command.chainable]
STUDENTS = tuple(name for name, command in COMMANDS.items() if issubclass(command, Teaching))


def followers(command: str) -> list[str]:
    """What its then=[...] can name. A stage's settings go under its name, and `reflow` has a `distill` of its own."""
    own = COMMANDS[command]
    return [name for name in CHAINABLE if "then" in own.takes and name not in own.model_fields]

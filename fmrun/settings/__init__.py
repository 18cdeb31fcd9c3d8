"""Each command's settings, declared once: type, limits, default and help.

Hydra's configs and `--help` are made from these classes. Nothing here imports torch, so that help, and the news of a
mistake, come at once.
"""

from fmrun.settings.base import CommandSettings
from fmrun.settings.eval import EvalSettings
from fmrun.settings.files import ExportSettings, ImportSettings, ReportSettings
from fmrun.settings.likelihood import LikelihoodSettings
from fmrun.settings.reflow import ReflowSettings
from fmrun.settings.sample import SampleSettings
from fmrun.settings.train import TrainSettings
from fmrun.settings.tune import TuneSettings

# A command NAME is carried out by `plan` in fmrun/commands/NAME.py.
COMMANDS: dict[str, type[CommandSettings]] = {
    "train": TrainSettings,
    "sample": SampleSettings,
    "eval": EvalSettings,
    "likelihood": LikelihoodSettings,
    "reflow": ReflowSettings,
    "tune": TuneSettings,
    "report": ReportSettings,
    "import": ImportSettings,
    "export": ExportSettings,
}
CHAINABLE = [name for name, command in COMMANDS.items() if command.chainable]

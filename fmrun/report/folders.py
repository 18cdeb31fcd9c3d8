"""Reading what commands have left in a folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fmrun.files import read_json
from fmrun.report.evaluations import Evaluation, upgraded
from fmrun.runs.migrations import current_config, resolved_in_format_1
from fmrun.settings import COMMANDS
from fmrun.training.curves import overfitting

Config = dict[str, Any]

FORMATS = (1, 2)
UNFINISHED = {"running": "Still running, or killed without warning.", "interrupted": "Stopped by a signal."}
MAKING_MODELS = [name for name, command in COMMANDS.items() if command.makes_model]
NAMED_LOSS = "loss_"  # how the columns of an objective's named losses start


@dataclass(frozen=True)
class Run:
    """Finished weights: a command's, or those that it had before it was extended."""

    folder: Path
    command: str
    model: str
    teacher: str | None
    config: Config
    history: pd.DataFrame  # step, seconds, loss, the named losses, and what was measured along the way
    earlier_budgets: tuple[str, ...] = ()  # those that it had finished before, if it was extended
    snapshot_step: int | None = None  # set if the run went on from these weights

    @property
    def steps(self) -> int:
        return self.snapshot_step or (0 if self.history.empty else int(self.history["step"].iloc[-1]))

    @property
    def overfitting(self) -> str | None:
        rows = self.history.reindex(columns=["step", "val_loss"]).dropna()
        return overfitting(rows["step"].astype(int).tolist(), rows["val_loss"].tolist())


@dataclass(frozen=True)
class Problem:
    folder: str
    status: str
    reason: str
    command_line: str = ""


@dataclass
class Contents:
    root: Path
    runs: list[Run] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def name(self, folder: Path) -> str:
        return self.root.resolve().name if folder == self.root else str(folder.relative_to(self.root))


def read_folders(root: Path) -> Contents:
    """Everything under `root`. A damaged folder becomes a listed problem, and costs no other result."""
    found = Contents(root)

    def read_all[T](name: str, read: Callable[[Path, dict[str, Any]], list[T]]) -> Iterator[T]:
        for path in sorted(root.rglob(name)):
            try:
                record = read_json(path)
                if record["format"] not in FORMATS:
                    raise ValueError(f"format {record['format']!r} needs another version of fmrun")
                yield from read(path.parent, record)
            except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError) as error:
                reason = f"{name}: {type(error).__name__}: {error}"
                found.problems.append(Problem(found.name(path.parent), "unreadable", reason))

    def read_command(folder: Path, record: dict[str, Any]) -> list[Run]:
        command, status = record["command"], record["status"]
        if status != "finished" and command != "report":  # this very report is still running
            reason = record["error"] or UNFINISHED.get(status, "")
            found.problems.append(Problem(found.name(folder), status, reason, " ".join(record.get("argv", ()))))
        return list(_runs(folder, record)) if command in MAKING_MODELS else []

    found.runs += read_all("run.json", read_command)
    found.evaluations += read_all("eval.json", lambda _, record: [upgraded(record)])
    return found


def _runs(folder: Path, record: dict[str, Any]) -> Iterator[Run]:
    """The snapshots count even while the extension is unfinished."""
    stages = sorted(record.get("snapshots") or (), key=lambda snapshot: snapshot["step"])
    if record["status"] == "finished":
        config = dict(yaml.safe_load((folder / "config.yaml").read_bytes()))
        stages.append({"step": None, "model": record["model"], "config": config, "resolved": record.get("resolved")})
    history, budgets = _history(folder) if stages else pd.DataFrame(), list[str]()
    for stage in stages:
        config, step = _as_run(stage["config"], stage.get("resolved")), stage["step"]
        own = history if step is None else history[history["step"] <= step]
        yield Run(folder, record["command"], stage["model"], record.get("teacher"), config, own, tuple(budgets), step)
        budgets.append(f"{config['minutes']:g} min" if config.get("minutes") else f"{step} steps")


def _as_run(config: Config, resolved: dict[str, str] | None) -> Config:
    """The settings that were in effect, so that equal runs compare equal whichever version made them."""
    config = current_config(config)
    return config | {key: value for key, value in (resolved or resolved_in_format_1(config)).items() if key in config}


def _history(folder: Path) -> pd.DataFrame:
    rows, always = pd.read_csv(folder / "metrics.csv"), ["step", "seconds", "loss"]
    others = [column for column in rows if column not in (*always, "lr", "round")]
    return rows[always + others].astype(float).dropna(subset=always)

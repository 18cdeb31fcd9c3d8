"""Reading what commands have left in a folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import yaml

from fmrun.files import read_json
from fmrun.report.evaluations import Evaluation, upgraded

T = TypeVar("T")

FORMATS = (1, 2)
UNFINISHED = {"running": "Still running, or killed without warning.", "interrupted": "Stopped by a signal."}


@dataclass(frozen=True)
class Run:
    """A finished command that produced weights."""

    folder: Path
    command: str
    model: str
    teacher: str | None
    config: dict[str, Any]
    history: pd.DataFrame  # step, seconds and loss


@dataclass(frozen=True)
class Problem:
    folder: str
    status: str
    reason: str
    command_line: str = ""


@dataclass
class Findings:
    root: Path
    runs: list[Run] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def name(self, folder: Path) -> str:
        return self.root.resolve().name if folder == self.root else str(folder.relative_to(self.root))


def read_folders(root: Path) -> Findings:
    """Everything under `root`. A damaged folder becomes a listed problem, and costs no other result."""
    found = Findings(root)

    def read_all(name: str, read: Callable[[Path, dict[str, Any]], T]) -> Iterator[T]:
        for path in sorted(root.rglob(name)):
            try:
                record = read_json(path)
                if record["format"] not in FORMATS:
                    raise ValueError(f"format {record['format']!r} needs another version of fmrun")
                yield read(path.parent, record)
            except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError) as error:
                reason = f"{name}: {type(error).__name__}: {error}"
                found.problems.append(Problem(found.name(path.parent), "unreadable", reason))

    def read_command(folder: Path, record: dict[str, Any]) -> Run | None:
        command, status = record["command"], record["status"]
        if status != "finished" and command != "report":  # this very report is still running
            reason = record["error"] or UNFINISHED.get(status, "")
            found.problems.append(Problem(found.name(folder), status, reason, " ".join(record.get("argv", ()))))
        elif command in ("train", "reflow", "import"):
            config = dict(yaml.safe_load((folder / "config.yaml").read_bytes()))
            return Run(folder, command, record["model"], record["teacher"], config, _history(folder))
        return None

    found.runs += filter(None, read_all("run.json", read_command))
    found.evaluations += read_all("eval.json", lambda _, record: upgraded(record))
    return found


def _history(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "metrics.csv")[["step", "seconds", "loss"]].astype(float).dropna()

"""An evaluation as files, and as a table for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from fmrun.evaluation.findings import findings
from fmrun.evaluation.rows import Row
from fmrun.files import write_json
from fmrun.metrics.estimate import Estimate, Z
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.features import load_extractor
from fmrun.metrics.names import METRICS, metric
from fmrun.metrics.scorer import Scorer
from fmrun.metrics.scoring import Scoring
from fmrun.model.model import Model
from fmrun.runs.tracking import Tracker
from fmrun.settings.eval import EvalSettings
from fmrun.training.curves import write_rows
from fmrun.world import World

FORMAT = 2
ONLY_IN_FILES = ("sliced_w2", "memorisation")


def extractor_of(settings: EvalSettings, scoring: Scoring, device: torch.device) -> Extractor:
    weights, resolution = settings.weights, settings.resolution
    return load_extractor(settings.features, scoring, weights=weights, resolution=resolution, device=device)


def knows_split(model: Model) -> bool:
    """Whether the data that it is scored against is split as it was for training."""
    return model.data.fingerprint == model.spec.fingerprint


@dataclass(frozen=True)
class Results:
    settings: EvalSettings
    primary: str
    protocol: dict[str, Any]
    rows: Sequence[Row]
    scorer: Scorer | None  # None if only the solver's error was measured
    model: Model | None = None
    geometry: dict[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    calibration: dict[str, Any] | None = None

    def publish(self, out: Path, world: World, tracker: Tracker) -> None:
        def write() -> None:
            from fmrun.report.figures import plot_evaluation

            record = self.record(world.device)
            write_json(out / "eval.json", record)
            write_rows(out / "eval.csv", [_flat(row, record["floor"]) for row in record["rows"]], [])
            plot_evaluation(record, out / "eval.png")
            world.say("\n".join([*self.table(), "", *record["findings"]]))
            for row in record["rows"]:
                tracker.curve(_flat(row, {}), x="nfe")
            tracker.picture(out / "eval.png")

        world.once(write)

    @property
    def floor(self) -> dict[str, Estimate]:
        return self.scorer.floor if self.scorer else {}

    @property
    def unranked(self) -> tuple[str, ...]:
        return self.scorer.suite.unranked if self.scorer else ()

    def record(self, device: torch.device) -> dict[str, Any]:
        first = self.rows[0]
        names = [*(name for name in first.about if name in METRICS), *(first.values | self.floor)]
        return {
            "format": FORMAT,
            "model": self.model and self.model.id,
            "ckpt": self.model and str(self.model.path),
            "ema_length": self.model and self.model.ema_length,
            "samples": self.settings.samples,
            "n": first.about["n"],
            "seed": self.settings.seed,
            "primary": self.primary,
            "findings": [*findings(self.rows, self.primary, self.scorer), *self.notes],
            "protocol": self.protocol,
            "floor": _plain(self.floor),
            "floor_intervals": _intervals(self.floor),
            "better": {name: None if name in self.unranked else metric(name).better for name in names},
            "titles": {name: metric(name).title for name in names},
            "geometry": self.geometry,
            "calibration": self.calibration,
            "device": device.type,
            "settings": self.settings.model_dump(mode="json"),
            "rows": [
                row.about | _plain(row.values) | {"intervals": _intervals(row.values), "columns": row.columns}
                for row in self.rows
            ],
        }

    def table(self) -> list[str]:
        first = self.rows[0]
        hidden = (*ONLY_IN_FILES, *self.unranked, self.primary)
        others = [name for name in first.values if name not in hidden]

        def cells(title: str, values: dict[str, Estimate]) -> list[str]:
            headline = values[self.primary]
            rest = (f"{values[name]:.3g}" if name in values else "" for name in others)
            return [title, f"{headline:.4g}", f"± {Z * headline.error:.2g}", *rest]

        grid = [[f"{first.about['n']} samples", self.primary, "", *others]]
        grid += [cells(row.title, row.values) for row in self.rows]
        grid += [cells("real data", self.floor)] if self.floor else []
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in grid]
        geometry = ", ".join(f"{name} {value:.4g}" for name, value in self.geometry.items())
        return [*lines, geometry] if geometry else lines


def _plain(values: dict[str, Estimate]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items()}


def _intervals(values: dict[str, Estimate]) -> dict[str, list[float]]:
    intervals = {}
    for name, value in values.items():
        lowest, highest = metric(name).limits
        intervals[name] = [max(lowest, value - Z * value.error), min(highest, value + Z * value.error)]
    return intervals


def _flat(row: dict[str, Any], floor: dict[str, float]) -> dict[str, Any]:
    """A line of eval.csv."""
    flat = {key: value for key, value in row.items() if not isinstance(value, dict)}
    flat |= {f"floor_{name}": value for name, value in floor.items()}
    for name, (low, high) in row["intervals"].items():
        flat |= {f"{name}_low": low, f"{name}_high": high}
    return flat

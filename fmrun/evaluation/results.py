"""An evaluation as files, and as a table for the terminal."""

from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from fmrun.data.dataset import Dataset
from fmrun.files import write_json
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.features import load_extractor
from fmrun.metrics.judge import Judge
from fmrun.model.model import Model
from fmrun.runs.folder import suggest
from fmrun.runs.settings import EvalSettings
from fmrun.runs.stage import Result
from fmrun.runs.tracking import Tracker
from fmrun.training.curves import write_rows
from fmrun.world import World


class Standard(NamedTuple):
    """What scores are to be read against."""

    primary: str
    protocol: dict[str, Any]
    floor: dict[str, float]


def standard_of(judge: Judge) -> Standard:
    return Standard(judge.primary, judge.protocol, judge.floor)


def extractor_of(settings: EvalSettings, data: Dataset, device: torch.device) -> Extractor:
    weights, resolution = settings.weights, settings.resolution
    return load_extractor(settings.features, data, weights=weights, resolution=resolution, device=device)


def conclude(
    out: Path,
    settings: EvalSettings,
    standard: Standard,
    rows: list[dict[str, Any]],
    world: World,
    tracker: Tracker,
    model: Model | None = None,
    geometry: dict[str, float] | None = None,
) -> Result:
    evaluation = {
        "format": 1,
        "model": model and model.id,
        "ckpt": model and str(model.path),
        "samples": settings.samples,
        "n": rows[0]["n"],
        "seed": settings.seed,
        **standard._asdict(),
        "geometry": geometry or {},
        "device": world.device.type,
        "settings": settings.model_dump(mode="json"),
        "rows": rows,
    }
    world.once(lambda: write_evaluation(out, evaluation))
    world.say(summary(evaluation))
    for row in rows:
        tracker.curve(row, x="nfe")
    tracker.picture(out / "eval.png")
    objective = fmean(row[standard.primary] for row in rows)
    return Result(objective=objective, suggestions=[suggest("report", "runs", out.parent)])


def write_evaluation(out: Path, evaluation: dict[str, Any]) -> None:
    from fmrun.report.figures import plot_evaluation

    write_json(out / "eval.json", evaluation)
    floors = {f"floor_{metric}": value for metric, value in evaluation["floor"].items()}
    write_rows(out / "eval.csv", [row | floors for row in evaluation["rows"]], [])
    plot_evaluation(evaluation, out / "eval.png")


def summary(evaluation: dict[str, Any]) -> str:
    floor = evaluation["floor"]
    metrics = [*floor, *["solver_error"] * ("solver_error" in evaluation["rows"][0])]

    def line(title: str, cells: list[Any]) -> str:
        texts = [f"{cell:.4g}" if isinstance(cell, float) else cell for cell in cells]
        return f"{title:<32}" + "".join(
            f"{text:>{max(12, len(name) + 2)}}" for text, name in zip(texts, metrics, strict=True)
        )

    lines = [line(f"{evaluation['n']} samples", metrics)]
    for row in evaluation["rows"]:
        title = f"{row['solver']}, {row['nfe']} NFE" if row["solver"] else "given samples"
        title += f", guidance {row['guidance']:g}" if row.get("guidance", 1) != 1 else ""
        lines.append(line(title, [row[metric] for metric in metrics]))
    if floor:
        lines.append(line("real data", [floor.get(metric, "") for metric in metrics]).rstrip())
    lines += [", ".join(f"{name} {value:.4g}" for name, value in evaluation["geometry"].items())]
    return "\n".join(lines).rstrip()

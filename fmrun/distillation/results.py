"""What a stage of several phases leaves in its folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fmrun.files import digest
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.runs.hints import suggest
from fmrun.runs.solving import suggest_sampling
from fmrun.runs.stage import Result
from fmrun.runs.tracking import Tracker
from fmrun.training.curves import read_rows, write_rows
from fmrun.world import World


def publish(model: Model, phases: list[Path], out: Path, nfe: int, teacher: str = "") -> None:
    """Make `out` look like any run: the student's weights, all the curves end to end, and a picture."""
    checkpoint = Checkpoint.of(model.spec, model.network.state_dict())
    if checkpoint.id == teacher:  # it kept the weights, but is sampled in another way and mustn't share their scores
        checkpoint = replace(checkpoint, id=digest(teacher, model.spec.objective))
    checkpoint.save(out / LAST)
    rows: list[dict[str, Any]] = []
    for folder in phases:
        step, seconds = (rows[-1]["step"], rows[-1]["seconds"]) if rows else (0, 0.0)
        for row in read_rows(folder / "metrics.csv"):
            since_start = {"step": step + int(row["step"]), "seconds": seconds + float(row["seconds"])}
            rows.append(row | since_start | {"round": folder.name})
    write_rows(out / "metrics.csv", rows)
    preview(model, out / "samples.png", nfe)


def result(model: Model, score: float, nfe: int, out: Path, tracker: Tracker, world: World) -> Result:
    tracker.picture(out / "samples.png")
    suggestions = suggest_sampling(model, out, world, f"nfe={nfe}")
    if model.knows_its_data:
        suggestions.append(suggest("eval", "ckpt", out))
    return Result(replace(model, path=out / LAST), score, suggestions)

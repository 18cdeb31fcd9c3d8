"""What to do about the work that an output folder already holds."""

import shutil
from itertools import count
from pathlib import Path
from typing import Any

from fmrun.errors import UserError, require
from fmrun.files import atomic, write_json
from fmrun.model.checkpoint import LAST, Checkpoint, snapshot_path
from fmrun.runs import folder
from fmrun.runs.stage import Stage

# A run that is continued may change how it is carried out, but not what it computes.
OPERATIONAL = {"micro_batch", "compile", "shard", "checkpoint_every", "log_every", "eval_every"}
# `resume=` may also change its length, and where its files are. What they hold is checked by fingerprint.
RESUMABLE = {"steps", "minutes", "precision", "dataset.path", "source.path"}
BOOKKEEPING = {folder.RECORD, folder.CONFIG, "metrics.csv", "wandb"}


def take_over(stage: Stage, out: Path, resuming: bool = False) -> bool:
    """Make the folder ready for this stage, refusing other work in it. Returns whether the stage is done already."""
    record = folder.read_record(out)
    results = {item.name for item in out.glob("[!.]*")} - BOOKKEEPING
    if "input" not in record:  # nothing got as far as starting here
        require(not results, f"{out} holds files of something else. Choose another out=.")
        return False

    finished = record["status"] == "finished"
    if record["status"] == "failed" and not (out / LAST).exists():
        results.discard(LAST.parent.name)  # the first snapshots of a run that soon diverged
    changed = changes(stage, out, finished)
    refused = [text for key, text in changed.items() if not (resuming and key in RESUMABLE)]
    if (refused or record["input"] != stage.input) and not (finished or results or resuming):
        (out / folder.RECORD).unlink()  # an attempt that left nothing to lose
        return False
    require(
        not refused,
        f"{out} holds a run with other settings: {', '.join(refused[:4])}. Give the old values, or a new out=.",
    )
    require(record["input"] == stage.input, f"{out} was made from other data or weights. Start a new run.")

    extended = bool({"steps", "minutes"} & set(changed))
    if extended and (out / LAST).exists():
        spent = Checkpoint.load(out / LAST, trust=True).training or {}
        require_more_budget(stage.settings, spent)
        if finished:
            reopen(out, record, spent["step"])
    return finished and not extended


def changes(stage: Stage, out: Path, finished: bool) -> dict[str, str]:
    """The settings that would compute something other than what the folder holds, each described."""
    stored, settings = (dict(folder.flatten(config)) for config in (folder.read_config(out), stage.settings.plain()))
    changed = {key for key, value in settings.items() if value != stored.get(key)} - OPERATIONAL
    if "precision" in changed:
        ran_in = folder.read_record(out).get("resolved", {}).get("precision") or stage.precision(stored["precision"])
        if not finished or ran_in == stage.precision(settings["precision"]):
            changed.remove("precision")
    return {key: f"{key}={value} (was {stored.get(key)})" for key, value in settings.items() if key in changed}


def require_more_budget(settings: Any, spent: dict[str, Any]) -> None:
    steps, minutes = spent.get("step", 0), spent.get("seconds", 0) / 60
    if settings.minutes:
        require(minutes < settings.minutes, f"minutes={settings.minutes:g} is less than the {minutes:.3g} spent.")
    else:
        require(steps < (settings.steps or 0), f"steps={settings.steps} must be more than the {steps} taken.")


def reopen(out: Path, record: dict[str, Any], step: int) -> None:
    """A finished run is about to be extended. Its weights stay, since scores and samples refer to them."""
    with atomic(snapshot_path(out, step)) as draft:
        shutil.copyfile(out / LAST, draft)
    snapshot = {"step": step, "model": record["model"], "resolved": record.get("resolved")}
    snapshots = [*record.get("snapshots", []), snapshot | {"config": folder.read_config(out)}]
    write_json(out / folder.RECORD, record | {"status": "interrupted", "snapshots": snapshots})


def folder_for(stage: Stage, out: Path) -> tuple[Path, bool]:
    """A chained stage's folder, and whether it is done. Results from other weights or settings stay as they are."""
    for attempt in count(1):
        candidate = out if attempt == 1 else out.with_name(f"{out.name}-{attempt}")
        try:
            done = take_over(stage, candidate)
        except UserError:
            continue
        if not done:
            folder.write_config(candidate, stage.settings.plain())
        return candidate, done
    raise AssertionError

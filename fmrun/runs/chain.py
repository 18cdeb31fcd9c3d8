"""Run a job: check every stage first, then do those that aren't done."""

import pkgutil
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from fmrun import hardware, signals
from fmrun.errors import UserError, require
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.registry import build
from fmrun.runs import folder
from fmrun.runs.folder import shown
from fmrun.runs.job import Job
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker, tracking
from fmrun.training.settings import Optimization, Settings
from fmrun.world import World

STAGES = {
    "train": "fmrun.commands.train:Training",
    "sample": "fmrun.commands.sample:Sampling",
    "eval": "fmrun.commands.eval:evaluation",
    "reflow": "fmrun.commands.reflow:Reflow",
    "tune": "fmrun.commands.tune:Tuning",
    "report": "fmrun.commands.report:Report",
    "import": "fmrun.commands.import_:Import",
    "export": "fmrun.commands.export:Export",
}


def run_job(job: Job) -> float | None:
    """Returns the last stage's objective."""
    hardware.keep_freed_memory()
    with signals.handling(signals.interrupt), ExitStack() as stack:
        world = World.join(job.shared.accelerator, job.shared.devices, job.shared.nodes)
        context = Context(job, world, first_model(job, world))
        stage = plan(job.command, job.settings, context)
        check_chain(stage, context)

        def claim() -> None:
            stack.callback(folder.lock(job.out).release)
            if not job.continues:
                folder.require_empty(job.out)

        world.once(claim)
        done = world.once(lambda: is_done(stage, job.out, bool(job.shared.resume)))
        config = plain(stage.settings) | plain(job.shared)
        config |= {name: plain(settings) for name, settings in job.chained.items()}
        world.once(lambda: folder.write_config(job.out, config, done))
        run = stack.enter_context(tracking(job, config, world))
        result = carry_out(job.command, stage, job.out, done, context, Tracker(run, job.command))
        objective = result.objective

        for number, name in enumerate(job.shared.then, 1):
            context = replace(context, model=result.model or context.model)
            stage = plan(name, job.chained[name], context)
            out, done = world.once(lambda: place(stage, job.out / f"{number}-{name}"))  # noqa: B023
            result = carry_out(name, stage, out, done, context, Tracker(run, out.name))
            objective = objective if result.objective is None else result.objective
        if result.suggestions and not job.sweep:
            world.say("Next: " + "\n      ".join(map(job.trusting, result.suggestions)))
        return objective


def plan(name: str, settings: Settings, context: Context) -> Stage:
    return pkgutil.resolve_name(STAGES[name])(settings, context)


def plain(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_unset=True)


def first_model(job: Job, world: World) -> Model | None:
    if job.shared.ckpt is None:
        return None
    model = Model.load(job.shared.ckpt, world.device, job.shared.trust)
    return replace(model, given_data=build("dataset", job.shared.dataset)) if job.shared.dataset else model


def check_chain(stage: Stage, context: Context) -> None:
    for name in context.job.shared.then:
        try:
            stage = plan(name, context.job.chained[name], replace(context, model=stage.outcome))
        except UserError as error:
            raise UserError(f"In the chained {name}, whose settings start with '{name}.': {error}") from None


def is_done(stage: Stage, out: Path, resuming: bool = False) -> bool:
    """Whether the folder holds this stage's finished work. Other work is refused."""
    record = folder.read_record(out)
    if "input" not in record:  # nothing got as far as starting here
        strangers = {item.name for item in out.glob("[!.]*")} - {folder.RECORD, folder.CONFIG, "wandb"}
        require(not strangers, f"{out} holds files of something else. Choose another out=.")
        return False
    changes = folder.changes(out, plain(stage.settings))
    refused = [text for key, text in changes.items() if not (resuming and key in folder.RESUMABLE)]
    require(not refused, f"{out} holds a run with other settings: {', '.join(refused[:4])}. Start a new run.")
    require(record["input"] == stage.input, f"{out} was made from other data or weights. Start a new run.")
    extended = bool({"steps", "minutes"} & set(changes))
    if extended and (out / LAST).exists():
        check_budget(stage.settings, Checkpoint.load(out / LAST, trust=True).training or {})
    return record["status"] == "finished" and not extended


def check_budget(settings: Optimization, spent: dict[str, Any]) -> None:
    steps, minutes = spent.get("step", 0), spent.get("seconds", 0) / 60
    if settings.minutes:
        require(minutes < settings.minutes, f"minutes={settings.minutes:g} is less than the {minutes:.3g} spent.")
    else:
        require(steps < (settings.steps or 0), f"steps={settings.steps} must be more than the {steps} taken.")


def place(stage: Stage, out: Path) -> tuple[Path, bool]:
    """A chained stage's folder, and whether it is done. Results from other weights or settings stay as they are."""
    for attempt in count(1):
        candidate = out if attempt == 1 else out.with_name(f"{out.name}-{attempt}")
        try:
            done = is_done(stage, candidate)
        except UserError:
            continue
        folder.write_config(candidate, plain(stage.settings), done)
        return candidate, done
    raise AssertionError


def carry_out(name: str, stage: Stage, out: Path, done: bool, context: Context, tracker: Tracker) -> Result:
    world, given = context.world, context.model
    if done:
        world.say(f"Already done: {shown(out)}")
        model = stage.outcome.reloaded(out) if stage.outcome and (out / LAST).exists() else None
        return Result(model, folder.read_record(out).get("objective"))
    with ExitStack() as stack:
        record: dict[str, Any] = {}
        known = {"input": stage.input, "teacher": given.id if given and name == "reflow" else None}
        if world.main:
            record = stack.enter_context(folder.recording(out, name, context.job.argv, **known))
        result = stage.run(out, tracker)
        model = result.model or given
        record |= {"model": model.id if model else None, "objective": result.objective}
    world.gather(None)  # nobody reads the folder before it is whole
    world.say(f"Results: {shown(out)}")
    return result

"""Run a job: check every stage first, then do those that aren't done."""

import importlib
import keyword
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmrun import hardware, signals
from fmrun.errors import require
from fmrun.model.checkpoint import LAST
from fmrun.model.data import inherit, read
from fmrun.model.model import Model
from fmrun.runs import folder
from fmrun.runs.earlier import OPERATIONAL, folder_for, take_over
from fmrun.runs.hints import settings_under, shown
from fmrun.runs.job import Job
from fmrun.runs.lock import locked
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker, tracking
from fmrun.settings.base import CommandSettings
from fmrun.world import World


def run_job(job: Job) -> float | None:
    """Returns the last score that a stage gave."""
    hardware.keep_freed_memory()
    with signals.handling(signals.interrupt), ExitStack() as stack:
        world = World.join(job.shared.accelerator, job.shared.devices, job.shared.nodes)
        context = load_context(job, world)
        job, stage = context.job, plan(job.command, job.settings, context)
        check_chain(stage, context)

        def claim() -> bool:
            stack.enter_context(locked(job.out))
            if not job.continues:
                folder.require_free(job.out, job.command)
            done = take_over(stage, job.out, resuming=bool(job.shared.resume))
            folder.write_config(job.out, config_of(job, stage, done))
            return done

        done = world.once(claim)
        run = stack.enter_context(tracking(job, world))
        result = run_stage(job.command, stage, job.out, done, context, Tracker(run, job.command))
        score = result.score
        for number, name in enumerate(job.shared.then, 1):
            context = replace(context, model=result.model or context.model)
            with settings_under(name):
                stage = plan(name, job.chained[name], context)
                out, done = world.once(lambda: folder_for(stage, job.out / f"{number}-{name}"))  # noqa: B023
                result = run_stage(name, stage, out, done, context, Tracker(run, out.name))
            score = score if result.score is None else result.score
        if result.suggestions and not job.sweep:
            world.say("Next: " + "\n      ".join(map(job.runnable, result.suggestions)))
        return score


def load_context(job: Job, world: World) -> Context:
    """Load `ckpt`, and any data that is given in place of its own."""
    if job.shared.ckpt is None:
        return Context(job, world, None)
    model = Model.load(job.shared.ckpt, world.device, job.shared.trust, job.shared.ema_length)
    spec = model.spec
    require(spec.source or not job.shared.source, "source= doesn't apply to this model, which starts from noise.")
    ends = {"dataset": (spec.stored_dataset, model.modality), "source": (spec.source, model.source_modality)}
    found, settled = {}, {}
    for key, (stored, modality) in ends.items():
        if stored and (options := getattr(job.shared, key)):
            typed = options if job.shared.resume else [name.lstrip("+").removeprefix(f"{key}.") for name in job.typed]
            needed = modality.reader_options(modality.own_shape(spec.shape, model.device))
            settled[key] = inherit(options, typed, stored["dataset"], needed)
            found[key] = modality.matching(read(key, settled[key], stored["fingerprint"]))
    model = replace(model, given_data=found.get("dataset"), given_source=found.get("source"))
    return Context(replace(job, shared=job.shared.model_copy(update=settled)), world, model)


def plan(name: str, settings: CommandSettings, context: Context) -> Stage:
    """Calls `plan` in fmrun/commands/NAME.py, which is imported only now so that no command waits for the others."""
    module = importlib.import_module(f"fmrun.commands.{name}_" if keyword.iskeyword(name) else f"fmrun.commands.{name}")
    return module.plan(settings, context)


def check_chain(stage: Stage, context: Context) -> None:
    require_same_on_all_ranks(stage, context.world)
    for name in context.job.shared.then:
        with settings_under(name):
            stage = plan(name, context.job.chained[name], replace(context, model=stage.outcome))
            require_same_on_all_ranks(stage, context.world)


def require_same_on_all_ranks(stage: Stage, world: World) -> None:
    """Each node reads its own files, which may be at other paths but must hold the same."""
    if world.size == 1:
        return
    model, facts = stage.outcome, {"data or weights": stage.input, **stage.settings.plain()}
    if model:
        given = [data and data.fingerprint for data in (model.given_data, model.given_source)]
        facts |= {"data": given, "condition": model.spec.condition, "codec": model.spec.modality.get("sha256")}
    flat = {key: value for key, value in folder.flatten(facts) if key not in OPERATIONAL and not is_path(value)}
    first, *others = world.gather(flat)
    for rank, other in enumerate(others, 1):
        different = [key for key in first | other if first.get(key) != other.get(key)]
        require(
            not different,
            f"Ranks 0 and {rank} differ in their {', '.join(different[:1])}. Give all nodes the same files and flags.",
        )


def is_path(value: object) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()


def config_of(job: Job, stage: Stage, done: bool) -> dict[str, Any]:
    """What config.yaml is to hold. It goes on saying how finished work was done, whatever is asked now."""
    if job.settings.shareable:
        return stage.settings.plain()
    chained = {name: settings.plain() for name, settings in job.chained.items()}
    config = stage.settings.plain() | job.shared.plain() | chained
    if not done:
        return config
    return folder.read_config(job.out) | {
        key: config[key] for key in ("then", *chained, "dataset", "source") if key in config
    }


def run_stage(name: str, stage: Stage, out: Path, done: bool, context: Context, tracker: Tracker) -> Result:
    world = context.world
    if done:
        world.say(f"Already done: {shown(out)}")
        model = stage.outcome.reloaded(out) if stage.outcome and (out / LAST).exists() else None
        return Result(model, folder.read_record(out).get("objective"))

    resolved = {"accelerator": world.device.type}
    if precision := stage.precision(getattr(stage.settings, "precision", None)):
        resolved["precision"] = precision
    argv = None if stage.settings.shareable else list(context.job.argv)
    with ExitStack() as stack:
        record: dict[str, Any] = {}
        if world.main:
            known = {"input": stage.input, "teacher": stage.teacher}
            record = stack.enter_context(folder.recording(out, name, argv, resolved, **known))
        result = stage.run(out, tracker)
        model = result.model or context.model
        record |= {"model": model.id if model else None, "objective": result.score}
    world.gather(None)  # nobody reads the folder before it is whole
    world.say(f"Results: {shown(out)}")
    return result

"""Runs gathered into variants: the experiments that differ in more than their seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from fmrun.report.evaluations import Evaluation
from fmrun.report.folders import Contents, Run
from fmrun.report.settings import Settings, natural_order, result_settings, varying
from fmrun.settings import STUDENTS

Seed = tuple[str, ...]  # a run's own, after those of its teachers


@dataclass(eq=False)
class Variant:
    settings: Settings
    runs: list[tuple[Seed, Run]] = field(default_factory=list)
    evaluations: list[tuple[Seed, Evaluation]] = field(default_factory=list)
    number: int = 0  # its place in the report, which decides its colour

    def label(self, columns: Sequence[str]) -> str:
        """A name made of its values in `columns`."""
        values = {key: self.settings[key] for key in columns if key in self.settings}
        return as_label(values) or self.settings.get("run", self.settings["stage"])


def gather(found: Contents) -> list[Variant]:
    by_model = {run.model: run for run in reversed(found.runs)}
    variants: dict[frozenset[tuple[str, str]], Variant] = {}
    for run in found.runs:
        lineage = list(_ancestors(run, by_model))[::-1]
        settings = _inherited_settings(lineage)
        variant = variants.setdefault(frozenset(settings.items()), Variant(settings))
        if all(run.model != other.model for _, other in variant.runs):
            seed = tuple(str(each.config.get("seed")) for each in lineage)
            variant.runs.append((seed, run))
            for each in found.evaluations:
                if each["model"] == run.model:
                    # An imported model wasn't trained here, so its seeds are those of its noise.
                    variant.evaluations.append(((str(each["seed"]),) if run.command == "import" else seed, each))

    if any(run.snapshot_step for run in found.runs):
        for variant in variants.values():
            _name_by_steps(variant)

    without_run: dict[str, Variant] = {}
    for evaluation in found.evaluations:
        model, samples = evaluation["model"], evaluation["samples"]
        if model not in by_model:
            name = f"{evaluation['ckpt']} ({model[:8]})" if model else samples
            name += f", ema_length={length:g}" if (length := evaluation.get("ema_length")) else ""
            variant = Variant({"run": name, "stage": "checkpoint" if model else "samples"})
            without_run.setdefault(model or samples, variant).evaluations.append(((), evaluation))

    keys = varying([variant.settings for variant in variants.values()])
    ordered = sorted(variants.values(), key=lambda v: [natural_order(v.settings.get(key, "")) for key in keys])
    ordered += without_run.values()
    for number, variant in enumerate(ordered):
        variant.number = number
    return ordered


def columns_of(variants: Sequence[Variant]) -> list[str]:
    """The settings that tell these variants apart. One without a run has only its name to go by."""
    keys = varying([variant.settings for variant in variants if variant.runs])
    return keys if all(variant.runs for variant in variants) else [*keys, "run"]


def _name_by_steps(variant: Variant) -> None:
    """Give a budget in minutes the steps that it came to, which differ between seeds."""
    if variant.settings.get("steps") == "null" and variant.settings["stage"] == "train":
        steps = [run.steps for _, run in variant.runs]
        variant.settings["steps"] = " to ".join(map(str, sorted({min(steps), max(steps)})))


def _ancestors(run: Run, by_model: dict[str, Run]) -> Iterator[Run]:
    """The run, its teacher, and so on for as long as their folders are there."""
    unvisited = {model: other for model, other in by_model.items() if other is not run}
    yield run
    while run.teacher in unvisited:
        run = unvisited.pop(run.teacher)
        yield run


def _inherited_settings(lineage: Sequence[Run]) -> Settings:
    first = lineage[0]
    students = [run for run in lineage if run.command in STUDENTS]
    settings = {"teacher": str(first.teacher)} if first.command in STUDENTS else result_settings(first.config)
    if first.earlier_budgets:  # its learning rate fell and rose again, so it is no repeat of a run made in one go
        settings["extended_from"] = ", ".join(first.earlier_budgets)
    stages = [student.command for student in students for _ in range(student.config.get("rounds", 1))]
    repeats = [(command, len(list(group))) for command, group in groupby(stages or [first.command])]
    settings["stage"] = ", ".join(f"{command} x{count}" if count > 1 else command for command, count in repeats)
    for depth, student in enumerate(students, 1):
        settings |= result_settings(student.config, f"{student.command}{depth if depth > 1 else ''}.")
    return settings


def as_label(settings: Settings) -> str:
    return ", ".join(f"{key}={value}" if is_cryptic(value) else value for key, value in settings.items())


def is_cryptic(value: str) -> bool:
    """Whether a value means nothing without its key: a word explains itself, and a number doesn't."""
    return value in ("true", "false", "null") or value.startswith(tuple("-[0123456789"))

"""What goes into the tables of scores, geometry and training."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from fmrun.report.estimates import NOISE_RULE, estimates
from fmrun.report.evaluations import Evaluation
from fmrun.report.findings import has_copies
from fmrun.report.folders import NAMED_LOSS
from fmrun.report.scores import OLD_DEFINITIONS, Comparison
from fmrun.report.settings import natural_order
from fmrun.report.table import Row, Table, format_interval, format_number
from fmrun.report.variants import Seed, Variant, columns_of


def score_table(comparison: Comparison, metric: str) -> Table:
    rows = [
        Row(curve.variant, values, {"solver": curve.solver}, curve.methods, has_copies(comparison, curve.variant))
        for curve in comparison.curves
        if (values := {budget: point[metric] for budget, point in curve.points.items() if metric in point})
    ]
    better, floor = comparison.better.get(metric), comparison.floor.get(metric)
    scores = [value for row in rows for value in row.values.values()]
    caption = f"{comparison.title(metric)} of {comparison.n:,} samples{_on(comparison)}"
    caption += f", solver {comparison.solvers[0]}." if len(comparison.solvers) == 1 else "."
    if any(each.seeds > 1 for each in scores):
        caption += " Mean ± standard deviation over seeds."
    if any(each.interval for each in scores):
        caption += " In brackets, an evaluation's 95% interval."
    if better:
        caption += f" {better.capitalize()} is better.{_bold_rule(rows)}"
    if metric == "memorisation":
        caption += " Above 0.5, training examples are nearer to the samples than held-out ones are."
    elif floor:
        count = comparison.protocol.get("floor", {}).get("n", comparison.n)
        score = f"{format_number(floor.mean, abs(floor.mean))} {format_interval(floor, abs(floor.mean))}"
        caption += f" {count:,} real examples score {score.strip()}."
    columns = {budget: budget for budget in comparison.budgets(metric)}
    return Table(
        name=metric,
        title=comparison.title(metric),
        caption=caption,
        settings=[*comparison.columns, "solver"] if len(comparison.solvers) > 1 else comparison.columns,
        rows=rows,
        columns=columns,
        better=dict.fromkeys(columns, better),
        floor=floor,
        protocol=comparison.id,
        old=comparison.old,
    )


def geometry_tables(comparison: Comparison) -> list[Table]:
    """A table for each number of trajectories, with a row for each variant and guidance."""
    measured: dict[int, dict[tuple[Variant, str], list[tuple[Seed, dict]]]] = defaultdict(lambda: defaultdict(list))
    for variant, evaluations in comparison.evaluations.items():
        for seed, evaluation in sorted(evaluations, key=lambda each: natural_order(_guidance(each[1]))):
            if geometry := {key: value for key, value in evaluation["geometry"].items() if key != "guidance"}:
                measured[geometry.get("paths", 0)][variant, _guidance(evaluation)].append((seed, geometry))

    tables = []
    for paths, groups in sorted(measured.items(), reverse=True):
        rows = [Row(variant, estimates(own), {"guidance": guidance}) for (variant, guidance), own in groups.items()]
        columns = {key: comparison.title(key) for row in rows for key in row.values if key != "paths"}
        guided = any(row.own["guidance"] != "1" for row in rows)
        caption = f"Properties of the flow itself{_on(comparison)}"
        caption += f", from {paths:,} trajectories." if paths else "."
        table = Table(
            name=f"geometry ({paths} paths)" if len(measured) > 1 else "geometry",
            title="Geometry",
            caption=caption + _bold_rule(rows, "is below"),
            settings=[*comparison.columns, "guidance"] if guided else comparison.columns,
            rows=rows,
            columns=columns,
            better={key: comparison.better.get(key, "lower") for key in columns if key != "nll_examples"},
            protocol=comparison.id,
            old=comparison.old,
        )
        tables.append(table)
    return tables


def training_table(variants: Sequence[Variant]) -> Table:
    rows = [
        Row(variant, values)
        for variant in variants
        if (values := estimates((seed, _training(run.history)) for seed, run in variant.runs))
    ]
    columns = {key: _training_heading(key) for row in rows for key in row.values}
    caption = "The final loss is the mean over the last tenth of the run. Losses of different paths, couplings "
    caption += "and targets have different minima, so they don't rank models."
    return Table("training", "Training", caption, columns_of([row.variant for row in rows]), rows, columns)


def _bold_rule(rows: Sequence[Row], verb: str = "beats") -> str:
    return f" Bold {verb} the rest of its column {NOISE_RULE}" if len(rows) > 1 else ""


def _on(comparison: Comparison) -> str:
    return (comparison.data and f" on {comparison.data}") + (f" ({OLD_DEFINITIONS})" if comparison.old else "")


def _guidance(evaluation: Evaluation) -> str:
    """The scale that the geometry was measured under, and the times at which it applied if those weren't all."""
    scale = evaluation["geometry"].get("guidance", 1)
    start, end = evaluation.get("settings", {}).get("guidance_interval") or (0, 1)
    return f"{scale:g}" if scale == 1 or (start, end) == (0, 1) else f"{scale:g} on [{start:g}, {end:g}]"


def _training(history: pd.DataFrame) -> dict[str, float]:
    if history.empty:
        return {}
    steps, seconds = history[["step", "seconds"]].iloc[-1]
    speed = {"steps_per_second": steps / seconds} if seconds else {}
    names = [name for name in history if name == "loss" or name.startswith(NAMED_LOSS)]
    losses = history.loc[history["step"] > 0.9 * steps, names].mean().dropna().to_dict()
    if "val_loss" in history and not (held_out := history["val_loss"].dropna()).empty:
        losses["val_loss"] = held_out.iloc[-1]
    return {"steps": steps, "seconds": seconds, **speed, **{f"final_{name}": loss for name, loss in losses.items()}}


def _training_heading(key: str) -> str:
    name = key.removeprefix(f"final_{NAMED_LOSS}")
    return key.replace("_", " ").capitalize() if name == key else f"Final loss: {name}"

"""What an evaluation found, in a few plain lines."""

from collections.abc import Sequence
from typing import Any

from fmrun.evaluation.rows import Row
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.names import metric
from fmrun.metrics.scorer import Scorer

FEW_REAL_EXAMPLES = 100
UNKNOWN_SPLIT = (
    "This isn't the data and split that the model is known to have trained on, so copies, memorisation and held-out "
    "likelihood are left out, and the model may have seen the reference."
)


def findings(rows: Sequence[Row], primary: str, scorer: Scorer | None) -> list[str]:
    """Of the best row, and of any other whose samples are copies."""
    best = min(rows, key=lambda row: row.values[primary])
    score = f"{metric(primary).title} {best.values[primary]:.3g}"
    opening = f"{score} at best ({best.title})" if len(rows) > 1 else score
    lines = [f"{opening}: {_against_floor(best, scorer)}." if scorer else f"{opening}."]

    level = [row for row in rows if not row.values[primary].exceeds(best.values[primary])]
    cheapest = min(level, key=lambda row: row.about.get("passes", 0))
    if cheapest.about.get("passes", 0) < best.about.get("passes", 0):
        lines.append(f"The cheapest row within the noise of that is {cheapest.title}.")
    lines += best.findings
    copying = [row for row in rows if row.copying]
    if copying and not best.copying:
        lines[lines.index(best.on_copies)] = f"{copying[-1].on_copies} That is at {copying[-1].title}."
    if scorer and (count := scorer.protocol["reference"]["n"]) < FEW_REAL_EXAMPLES:
        lines.append(f"The reference has only {count} examples, so only large faults can show.")
    return lines


def _against_floor(row: Row, scorer: Scorer) -> str:
    name, protocol = scorer.primary, scorer.protocol
    shown = f"real data's {scorer.floor[name]:.3g}"
    if name != scorer.suite.unbiased and _floor_is_overstated(protocol):
        name = scorer.suite.unbiased
        shown = f"real data by {metric(name).title}, which is fair to a floor from fewer examples"
    if row.values[name].exceeds(scorer.floor[name]):
        return f"clearly worse than {shown}"
    # The headline can miss what another metric sees.
    worse = [metric(other).title for other in row.values if _is_worse(other, row.values[other], scorer)]
    if worse:
        return f"level with {shown}, but clearly worse by {' and '.join(worse[:2])}"
    if scorer.floor[name].exceeds(row.values[name]):
        return f"below {shown}, which only luck or a closeness to the reference itself can give"
    if protocol["reference"]["n"] < FEW_REAL_EXAMPLES:
        return f"not told apart from {shown}"
    return f"near the floor, within the noise of {shown}"


def _floor_is_overstated(protocol: dict[str, Any]) -> bool:
    return protocol["floor"]["n"] < protocol["n"] or protocol["floor"]["reference_n"] < protocol["reference"]["n"]


def _is_worse(name: str, value: Estimate, scorer: Scorer) -> bool:
    if name not in scorer.floor or name in scorer.suite.unranked or metric(name).better != "lower":
        return False
    return value.exceeds(scorer.floor[name], errors=3)  # several are tried, so each must be clearer

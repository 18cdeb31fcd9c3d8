"""Telling the user, in a few lines, how a table was read."""

from collections.abc import Mapping

import numpy as np

from fmrun.data.messages import listed
from fmrun.data.tables.column import Column
from fmrun.data.tables.kinds import TYPES, types_setting
from fmrun.data.tables.labels import look_alike
from fmrun.data.tables.schema import Schema

HEADINGS = {
    "number": "numbers",
    "whole": "whole numbers",
    "category": "categories",
    "boolean": "booleans",
    "date": "dates",
}


def describe(
    file: str, schema: Schema, x: np.ndarray, label: str | None, reasons: Mapping[str, str], types: Mapping[str, str]
) -> str:
    """`reasons` say why each column that was left out was."""
    space = schema.space
    others = [column for place, column in enumerate(schema.columns) if not (space and place in space.places)]
    groups = {f"on the {space.name}": [space.describe(schema.names)]} if space else {}
    for kind, heading in HEADINGS.items():
        groups[heading] = [_named(column) for column in others if column.kind == kind]
    groups["classes"] = [f"{label} (with dataset.label=false, a column like the others)"] if label else []
    groups["empty cells"] = [
        f"{column.name} ({count:,}{f' as {column.empty}' if column.empty else ''})"
        for column, count in zip(schema.columns, np.isnan(x).sum(0), strict=True)
        if count
    ]
    groups["alike, but kept apart"] = [
        f"{listed(alike, ' / ')} in {column.name}"
        for column in schema.columns
        if (alike := look_alike(column.categories))
    ]
    groups["left out"] = [f"{name} ({reason})" for name, reason in reasons.items()]
    lines = [f"  {heading}: {listed(names)}" for heading, names in groups.items() if names]
    example = types_setting({**types, schema.names[-1]: "ignore"})
    overrule = f"To overrule this, give types as in {example} ({', '.join(TYPES)})."
    if space:
        overrule = "To overrule this, set dataset.columns=[A,B], or dataset.angles=degrees or radians."
    return "\n".join([f"Read {len(x):,} rows of {file}:", *lines, overrule])


def _named(column: Column) -> str:
    if column.kind == "category":
        return f"{column.name} ({len(column.categories):,})"
    if column.kind == "date" and not column.date_format.startswith("%Y"):
        return f"{column.name} ({'day' if 'd' in column.date_format[:3] else 'month'} first)"
    return column.name

"""An eval.json of any format, in today's shape."""

from typing import Any

from fmrun.metrics.names import metric

Evaluation = dict[str, Any]

REQUIRED = {"model", "ckpt", "samples", "n", "seed", "primary", "protocol", "floor", "rows"}
ROW_DESCRIPTION = ("solver", "options", "method", "nfe", "guidance", "autoguidance", "n", "intervals", "columns")

# Format 1 didn't describe its metrics. Lower was better for all but these.
FORMAT1_BETTER = {"precision": "higher", "recall": "higher"}
FORMAT1_BETTER |= dict.fromkeys(("memorisation", "seconds_per_sample", "passes"), "")


def upgraded(record: Evaluation) -> Evaluation:
    """The record with every field of format 2. Its `format` stays, to say under which definitions it was scored."""
    if missing := REQUIRED - record.keys():
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    if "id" not in record["protocol"] or not all({"solver", "nfe"} <= row.keys() for row in record["rows"]):
        raise ValueError("it lacks its protocol's id, or a row's solver or nfe")
    if record["format"] == 1:
        record = _from_format1(record)
    rows = [{"method": row["solver"], "intervals": {}, "columns": {}} | row for row in record["rows"]]
    empty: Evaluation = {"floor_intervals": {}, "findings": [], "better": {}, "titles": {}, "geometry": {}}
    return empty | record | {"rows": rows}


def _from_format1(record: Evaluation) -> Evaluation:
    metrics = {*record["floor"], *(key for row in record["rows"] for key in row)} - set(ROW_DESCRIPTION)
    geometry = record.get("geometry") or {}
    if "paths" in geometry:  # they were solved under the first guidance
        geometry = geometry | {"guidance": next((row.get("guidance", 1.0) for row in record["rows"]), 1.0)}
    return record | {
        "better": {name: FORMAT1_BETTER.get(name, "lower") or None for name in metrics},
        "titles": {name: metric(name).title for name in metrics},
        "geometry": geometry,
    }

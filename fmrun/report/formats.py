"""Tables as CSV and Markdown, in both of which a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence

from fmrun.files import as_cell
from fmrun.report.scores import OLD_DEFINITIONS
from fmrun.report.table import COPIES_MARK, Cell, Row, Table
from fmrun.report.variants import Variant, columns_of


def to_csv(variants: Sequence[Variant], tables: Sequence[Table]) -> str:
    """A line per variant and solver, with every number in full. A column's name ends with its protocol."""
    settings = columns_of(variants)
    records = []
    for variant in variants:
        rows = [(table, row) for table in tables for row in table.rows if row.variant is variant]
        for solver in dict.fromkeys(row.own["solver"] for _, row in rows if "solver" in row.own) or [""]:
            record: dict[str, object] = {key: as_cell(variant.settings.get(key, "")) for key in settings}
            record["solver"] = as_cell(solver)
            for table, row in rows:
                if row.own.get("solver", solver) == solver:
                    suffix = f" [{table.protocol}]" if table.protocol else ""
                    record |= {name + suffix: value for name, value in _fields(table, row).items()}
            records.append(record)
    names = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    csv.writer(text).writerows([map(as_cell, names), *(map(record.get, names) for record in records)])
    return text.getvalue()


def to_markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        heading = [*map(_escaped, table.settings), "seeds"]
        heading += [_marked(_escaped(name), table.heading_marks(column)) for column, name in table.columns.items()]
        grid = [heading, [":--"] * len(table.settings) + ["--:"] * (1 + len(table.columns))]
        for row in table.rows:
            seeds = f"{row.seeds} {COPIES_MARK}" if row.copies else str(row.seeds)
            cells = [_markdown_cell(table.cell(row, column)) for column in table.columns]
            grid.append([*(_escaped(row.setting(key)) for key in table.settings), seeds, *cells])
        lines += [_escaped(table.full_caption), "", *(f"| {' | '.join(line)} |" for line in grid), ""]
        if notes := table.notes():
            lines += [*(f"- ({mark}) {_escaped(note)}" for mark, note in notes.items()), ""]
    return "\n".join(lines)


def _fields(table: Table, row: Row) -> dict[str, object]:
    fields: dict[str, object] = {"definitions": OLD_DEFINITIONS} if table.old else {}
    if row.copies:
        fields["copies found"] = "true"
    guidance = row.own.get("guidance", "1")
    for column, value in row.values.items():
        name = f"{table.name} {column}" if guidance == "1" else f"{table.name} {column} (guidance {guidance})"
        fields |= {f"{name} mean": value.mean, f"{name} sd": value.deviation, f"{name} seeds": value.seeds}
        if value.interval:
            fields[f"{name} low"], fields[f"{name} high"] = value.interval
        if methods := row.methods.get(column):
            fields[f"method {column}"] = as_cell("; ".join(methods))
    if table.floor:
        fields[f"{table.name} floor"] = table.floor.mean
        if table.floor.interval:
            fields[f"{table.name} floor low"], fields[f"{table.name} floor high"] = table.floor.interval
    return fields


def _markdown_cell(cell: Cell) -> str:
    score = f"{cell.mean} ± {cell.deviation}" if cell.deviation else cell.mean
    parts = f"**{score}**" if cell.best else score, _escaped(cell.interval), cell.note
    return _marked(" ".join(filter(None, parts)), cell.marks)


def _marked(text: str, marks: str) -> str:
    return f"{text} ({marks})" if marks else text


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))

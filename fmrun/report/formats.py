"""Tables as CSV, Markdown and LaTeX, in all of which a user's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from fmrun.files import as_cell
from fmrun.report.tables import Table
from fmrun.report.variants import Variant, columns_of

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bracket or a star would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def to_csv(variants: Sequence[Variant], tables: Sequence[Table]) -> str:
    """A line per variant and solver, with every number in full. A column's name ends with its protocol."""
    settings = columns_of(variants)
    records = []
    for variant in variants:
        rows = [(table, row) for table in tables for row in table.rows if row.variant is variant]
        for solver in dict.fromkeys(row.solver for _, row in rows if row.solver is not None) or [""]:
            record: dict[str, object] = {key: as_cell(variant.settings.get(key, "")) for key in settings}
            record["solver"] = as_cell(solver)
            for table, row in rows:
                if row.solver in (solver, None):
                    suffix = f" [{table.protocol}]" if table.protocol else ""
                    for column, value in row.values.items():
                        name = f"{table.name} {column}"
                        record[f"{name} mean{suffix}"] = value.mean
                        record[f"{name} sd{suffix}"] = value.deviation
                        record[f"{name} seeds{suffix}"] = value.seeds
                    if table.floor is not None:
                        record[f"{table.name} floor{suffix}"] = table.floor
            records.append(record)
    names = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    csv.writer(text).writerows([map(as_cell, names), *(map(record.get, names) for record in records)])
    return text.getvalue()


def to_markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        heading, *body = _grid(table, _markdown, bold="**{}**".format)
        rule = [":--"] * len(table.settings) + ["--:"] * (1 + len(table.columns))
        lines += [
            _markdown(_caption(table)),
            "",
            *(f"| {' | '.join(row)} |" for row in [heading, rule, *body]),
            "",
        ]
    return "\n".join(lines)


def to_latex(tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        heading, *body = (" & ".join(row) + r" \\" for row in _grid(table, _latex, r"\textbf{{{}}}".format))
        alignment = "l" * len(table.settings) + "r" * (1 + len(table.columns))
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(_caption(table))}}}"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", heading, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _grid(table: Table, escape: Callable[[str], str], bold: Callable[[str], str]) -> list[list[str]]:
    grid = [[escape(name) for name in (*table.settings, "seeds", *table.columns.values())]]
    for row in table.rows:
        line = [*(escape(row.setting(key)) for key in table.settings), str(row.seeds)]
        for column in table.columns:
            cell = table.cell(row, column)
            spread = f" ± {cell.deviation}" if cell.deviation else ""
            text = escape(f"{cell.mean}{spread} {cell.note}")
            line.append(bold(text) if cell.best else text)
        grid.append(line)
    return grid


def _caption(table: Table) -> str:
    return f"{table.caption} Protocol {table.protocol}." if table.protocol else table.caption


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)

"""Tables as LaTeX floats that each fit a page.

A document needs only booktabs for them. So a table that is too long or too wide is cut into parts here, from
estimates of its size, where longtable or graphicx would have done it from measurements.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fmrun.report.latex_text import escaped, width
from fmrun.report.table import COPIES_MARK, Cell, Row, Table
from fmrun.report.variants import as_label

# In points: the text block of the article class, which journals' pages exceed, less a margin for error.
PAGE_WIDTH, PAGE_HEIGHT, NARROW_COLUMN = 340, 500, 215
WIDEST_SETTINGS, NARROWEST_SETTINGS, WIDEST_HEADING = 180, 96, 50
PADDING, LINE, ROW_GAP = 3, 9.5, 3
BOLD, SMALL = 1.16, 0.94  # relative widths
MOST_WAITING_FLOATS = 16  # LaTeX fails once it holds back too many


@dataclass(frozen=True)
class Entry:
    """A cell: its code, and the room that it takes."""

    code: str
    width: float
    lines: int = 1


@dataclass(frozen=True)
class Column:
    alignment: str
    heading: Entry
    entries: dict[Row, Entry]

    @property
    def width(self) -> float:
        return max(entry.width for entry in (self.heading, *self.entries.values())) + 2 * PADDING


def to_latex(tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for number, part in enumerate(part for table in tables for part in _floats(table)):
        if number and number % MOST_WAITING_FLOATS == 0:
            lines.append(r"\clearpage")
        lines += [*part, ""]
    return "\n".join(lines)


def _floats(table: Table) -> Iterator[list[str]]:
    counts = {row: _plain(f"{row.seeds} {COPIES_MARK}" if row.copies else str(row.seeds)) for row in table.rows}
    seeds, values = Column("r", _plain("seeds"), counts), {key: _value_column(table, key) for key in table.columns}

    def layout(settings: list[Column]) -> tuple[list[Column], list[tuple[list[Row], list[str]]]]:
        names = [*settings, seeds]
        groups = _across(values, PAGE_WIDTH - sum(column.width for column in names))
        return names, [(rows, keys) for keys in groups for rows in _down(table, keys, names, values)]

    names, parts = min(map(layout, _setting_layouts(table)), key=lambda each: len(each[1]))
    for number, (rows, keys) in enumerate(parts, 1):
        caption = table.full_caption if number == 1 else f"{table.title}, continued."
        caption += f" Part {number} of {len(parts)}." if len(parts) > 1 else ""
        yield _float(caption, [*names, *map(values.__getitem__, keys)], rows, table.notes(rows, keys))


def _float(caption: str, columns: Sequence[Column], rows: Sequence[Row], notes: dict[str, str]) -> list[str]:
    # In a paper of two columns, the starred form spans both. In others it changes nothing.
    environment = "table*" if sum(column.width for column in columns) > NARROW_COLUMN else "table"
    heading = " & ".join(column.heading.code for column in columns) + r" \\"
    body = [" & ".join(column.entries[row].code for column in columns) + r" \\" for row in rows]
    if any(column.entries[row].lines > 1 for column in columns for row in rows):
        body = [rf"{line} \addlinespace[{ROW_GAP}pt]" for line in body]
    return [
        rf"\begin{{{environment}}}",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{PADDING}pt}}",
        rf"\caption{{{escaped(caption, NARROW_COLUMN)}}}\smallskip",
        rf"\begin{{tabular}}{{{''.join(column.alignment for column in columns)}}}",
        *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}\par\smallskip\raggedright",
        *(rf"{_raised(mark)} {escaped(note, NARROW_COLUMN)}\par" for mark, note in notes.items()),
        rf"\end{{{environment}}}",
    ]


def _across(columns: dict[str, Column], room: float) -> list[list[str]]:
    """The fewest even groups of columns that each fit."""
    keys, groups = list(columns), []
    for count in range(1, len(keys) + 1):
        ends = [math.ceil(len(keys) * index / count) for index in range(count + 1)]
        groups = [keys[start:end] for start, end in pairwise(ends)]
        if all(sum(columns[key].width for key in group) <= room for group in groups):
            break
    return groups


def _down(table: Table, keys: list[str], names: list[Column], values: dict[str, Column]) -> Iterator[list[Row]]:
    """As many rows at a time as fit a page with their caption, heading and notes."""
    columns = [*names, *map(values.__getitem__, keys)]
    caption = 12 * _lines(1.2 * width(table.full_caption), PAGE_WIDTH)  # in the document's own, larger type
    room = PAGE_HEIGHT - caption - LINE * max(column.heading.lines for column in columns)
    rows: list[Row] = []
    for row in (row for row in table.rows if row.values.keys() & keys):
        longer = [*rows, row]
        lines = sum(max(column.entries[each].lines for column in columns) for each in longer)
        lines += sum(_lines(width(note), PAGE_WIDTH) for note in table.notes(longer, keys).values())
        if rows and LINE * lines + ROW_GAP * len(longer) > room:
            yield rows
            longer = [row]
        rows = longer
    yield rows


def _setting_layouts(table: Table) -> Iterator[list[Column]]:
    """The plainest first: a column for each setting, or one that lists them and leaves more room for the scores."""
    columns = [
        Column("l", _plain(key), {row: _plain(row.setting(key)) for row in table.rows}) for key in table.settings
    ]
    if sum(column.width for column in columns) <= WIDEST_SETTINGS:
        yield columns
    labels = {
        row: as_label({key: row.setting(key) for key in table.settings if row.setting(key)}) for row in table.rows
    }
    for points in WIDEST_SETTINGS, NARROWEST_SETTINGS:
        entries = {row: _wrapped(text, points, r"\raggedright") for row, text in labels.items()}
        if LINE * max(entry.lines for entry in entries.values()) < PAGE_HEIGHT / 2 or points == WIDEST_SETTINGS:
            yield [Column("l", _plain("settings"), entries)]


def _value_column(table: Table, key: str) -> Column:
    name, marks = table.columns[key], table.heading_marks(key)
    heading = _plain(name) if width(name) <= WIDEST_HEADING else _wrapped(name, WIDEST_HEADING, r"\raggedleft")
    heading = Entry(heading.code + _raised(marks), heading.width + width(marks), heading.lines)
    return Column("r", heading, {row: _value(table.cell(row, key)) for row in table.rows})


def _value(cell: Cell) -> Entry:
    """With an interval, the deviation goes under the mean too, so that the column is narrow."""
    spread = cell.deviation and f"± {cell.deviation}"
    score = cell.mean if cell.interval else f"{cell.mean} {spread}".strip()
    below = list(filter(None, [cell.interval and spread, cell.interval.replace(" ", ""), cell.note]))
    code = (rf"\textbf{{{escaped(score)}}}" if cell.best else escaped(score)) + _raised(cell.marks)
    widest = max([width(score) * (BOLD if cell.best else 1) + width(cell.marks), *(SMALL * width(t) for t in below)])
    if below:
        stack = r"\\".join([code, *(rf"\scriptsize {escaped(text)}" for text in below)])
        code = rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"
    return Entry(code, widest, 1 + len(below))


def _plain(text: str) -> Entry:
    return Entry(escaped(text), width(text))


def _wrapped(text: str, points: int, alignment: str) -> Entry:
    code = rf"\parbox[t]{{{points}pt}}{{{alignment}\strut {escaped(text, points)}\strut}}"
    return Entry(code, points, _lines(width(text), points))


def _lines(length: float, points: float) -> int:
    """At most: a line that ends between words is rarely full."""
    return 1 if length <= points else math.ceil(1.35 * length / points)


def _raised(marks: str) -> str:
    return marks and rf"\textsuperscript{{{escaped(marks)}}}"

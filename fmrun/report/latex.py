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

# In points: the text block of the article class, which journals' pages exceed, less a margin for error.
PAGE_WIDTH, PAGE_HEIGHT, NARROW_COLUMN = 340, 500, 215
WIDEST_SETTINGS, WIDEST_HEADING = 170, 64
PADDING, LINE, BOLD, SMALL = 3, 9.5, 1.16, 0.94  # the last two are relative widths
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
    seeds = {row: _plain(f"{row.seeds} {COPIES_MARK}" if row.copies else str(row.seeds)) for row in table.rows}
    names = [*_setting_columns(table), Column("r", _plain("seeds"), seeds)]
    values = {key: _value_column(table, key) for key in table.columns}
    parts = [
        (rows, keys)
        for keys in _across(values, PAGE_WIDTH - sum(column.width for column in names))
        for rows in _down(table, keys, [*names, *map(values.__getitem__, keys)])
    ]
    for number, (rows, keys) in enumerate(parts, 1):
        caption = table.full_caption if number == 1 else f"{table.title}, continued."
        caption += f" Part {number} of {len(parts)}." if len(parts) > 1 else ""
        yield _float(caption, [*names, *map(values.__getitem__, keys)], rows, table.notes(rows, keys))


def _float(caption: str, columns: Sequence[Column], rows: Sequence[Row], notes: dict[str, str]) -> list[str]:
    # In a paper of two columns, the starred form spans both. In others it changes nothing.
    environment = "table*" if sum(column.width for column in columns) > NARROW_COLUMN else "table"
    heading = " & ".join(column.heading.code for column in columns) + r" \\"
    body = [" & ".join(column.entries[row].code for column in columns) + r" \\" for row in rows]
    return [
        rf"\begin{{{environment}}}",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{PADDING}pt}}",
        rf"\caption{{{escaped(caption, unbroken=30)}}}",
        rf"\begin{{tabular}}{{{''.join(column.alignment for column in columns)}}}",
        *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}\par\smallskip\raggedright",
        *(rf"{_raised(mark)} {escaped(note, unbroken=30)}\par" for mark, note in notes.items()),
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


def _down(table: Table, keys: Sequence[str], columns: Sequence[Column]) -> Iterator[list[Row]]:
    """As many rows at a time as fit a page with their caption, heading and notes."""
    caption = 12 * _lines(1.2 * width(table.full_caption), PAGE_WIDTH)  # in the document's own, larger type
    room = PAGE_HEIGHT - caption - LINE * max(column.heading.lines for column in columns)
    rows: list[Row] = []
    for row in table.rows:
        longer = [*rows, row]
        lines = sum(max(column.entries[each].lines for column in columns) for each in longer)
        lines += sum(_lines(width(note), PAGE_WIDTH) for note in table.notes(longer, keys).values())
        if rows and LINE * lines > room:
            yield rows
            longer = [row]
        rows = longer
    yield rows


def _setting_columns(table: Table) -> list[Column]:
    """One for each setting, or if those would crowd out the scores, a single one that lists them."""
    columns = [
        Column("l", _plain(key), {row: _plain(row.setting(key)) for row in table.rows}) for key in table.settings
    ]
    if sum(column.width for column in columns) <= WIDEST_SETTINGS:
        return columns
    lists = {row: [f"{key}={value}" for key in table.settings if (value := row.setting(key))] for row in table.rows}
    entries = {row: _wrapped(", ".join(words), WIDEST_SETTINGS, r"\raggedright") for row, words in lists.items()}
    return [Column("l", _plain("settings"), entries)]


def _value_column(table: Table, key: str) -> Column:
    name, marks = table.columns[key], table.heading_marks(key)
    heading = _plain(name) if width(name) <= WIDEST_HEADING else _wrapped(name, WIDEST_HEADING, r"\raggedleft")
    heading = Entry(heading.code + _raised(marks), heading.width + width(marks), heading.lines)
    return Column("r", heading, {row: _value(table.cell(row, key)) for row in table.rows})


def _value(cell: Cell) -> Entry:
    score = f"{cell.mean} ± {cell.deviation}" if cell.deviation else cell.mean
    code = (rf"\textbf{{{escaped(score)}}}" if cell.best else escaped(score)) + _raised(cell.marks)
    below = [text for text in (cell.interval, cell.note) if text]
    widest = max([width(score) * (BOLD if cell.best else 1) + width(cell.marks), *(SMALL * width(t) for t in below)])
    if below:
        stack = r"\\".join([code, *(rf"\scriptsize {escaped(text)}" for text in below)])
        code = rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"
    return Entry(code, widest, 1 + len(below))


def _plain(text: str) -> Entry:
    return Entry(escaped(text), width(text))


def _wrapped(text: str, points: int, alignment: str) -> Entry:
    longest_word = points // 7  # of wide letters, and so the most that surely fits a line
    code = rf"\parbox[t]{{{points}pt}}{{{alignment}\strut {escaped(text, longest_word)}\strut}}"
    return Entry(code, points, _lines(width(text), points))


def _lines(length: float, points: float) -> int:
    """At most: a line that ends between words is rarely full."""
    return 1 if length <= points else math.ceil(1.35 * length / points)


def _raised(marks: str) -> str:
    return marks and rf"\textsuperscript{{{escaped(marks)}}}"

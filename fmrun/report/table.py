"""A table of the report, before it is given a file format."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from fmrun.report.estimates import SeedMean, differ
from fmrun.report.variants import Variant

COPIES_MARK = "†"
COPIES_NOTE = "An evaluation of this variant found that its samples copy training examples, wholly or in part."


@dataclass(frozen=True, eq=False)
class Row:
    variant: Variant
    values: dict[str, SeedMean]
    own: dict[str, str] = field(default_factory=dict)  # what tells it from its variant's other rows: solver, guidance
    methods: dict[str, list[str]] = field(default_factory=dict)  # by column, the solvers that were really used
    copies: bool = False

    @property
    def seeds(self) -> int:
        return max(value.seeds for value in self.values.values())

    def setting(self, key: str) -> str:
        # Beside outside samples, which go by a name, a trained variant goes by its stage.
        return ({"run": self.variant.settings.get("stage", "")} | self.variant.settings | self.own).get(key, "")


@dataclass(frozen=True)
class Cell:
    mean: str = ""
    deviation: str = ""
    interval: str = ""
    note: str = ""
    marks: str = ""
    best: bool = False


@dataclass(frozen=True)
class Table:
    name: str  # starts its columns' names in the CSV file
    title: str
    caption: str
    settings: list[str]
    rows: list[Row]
    columns: dict[str, str] = field(default_factory=dict)  # key: heading
    better: dict[str, str | None] = field(default_factory=dict)  # by column: "lower", "higher" or neither
    floor: SeedMean | None = None
    protocol: str | None = None
    old: bool = False

    @property
    def full_caption(self) -> str:
        """For the files, where no heading names the protocol."""
        return f"{self.caption} Protocol {self.protocol}." if self.protocol else self.caption

    def cell(self, row: Row, column: str) -> Cell:
        if column not in row.values:
            return Cell()
        value, typical = row.values[column], self._typical[column]
        marks = [] if self.heading_marks(column) else self._marks(row.methods.get(column, ()))
        mean = format_number(value.mean, typical)
        return Cell(
            mean,
            format_number(value.deviation, typical, may_vanish="e" not in mean) if value.deviation else "",
            format_interval(value, typical),
            "" if value.seeds == row.seeds else f"({value.seeds} of {row.seeds} seeds)",
            ",".join(marks),
            row is self._winners[column],
        )

    def heading_marks(self, column: str) -> str:
        """A solver that the whole column used is marked once, at its top."""
        return self._heading_marks[column]

    def notes(self, rows: Iterable[Row] | None = None, columns: Iterable[str] | None = None) -> dict[str, str]:
        """What each mark means, of those in these rows and columns or in the whole table."""
        rows, columns = list(rows or self.rows), list(columns or self.columns)
        used = {method for row in rows for column in columns for method in row.methods.get(column, ())}
        notes = {letter: f"Solver: {method}." for method, letter in self._letters.items() if method in used}
        return notes | ({COPIES_MARK: COPIES_NOTE} if any(row.copies for row in rows) else {})

    def _marks(self, methods: Iterable[str]) -> list[str]:
        return sorted(self._letters[method] for method in methods)

    @cached_property
    def _letters(self) -> dict[str, str]:
        methods = (method for column in self.columns for row in self.rows for method in row.methods.get(column, ()))
        return {method: _letter(number) for number, method in enumerate(dict.fromkeys(methods))}

    @cached_property
    def _heading_marks(self) -> dict[str, str]:
        used = {
            column: {",".join(self._marks(row.methods.get(column, ()))) for row in self.rows if column in row.values}
            for column in self.columns
        }
        return {column: marks.pop() if len(marks) == 1 else "" for column, marks in used.items()}

    @cached_property
    def _typical(self) -> dict[str, float]:
        """By column, the size that decides its decimals. Small values keep two digits."""
        typical = {}
        for column in self.columns:
            sizes = [abs(row.values[column].mean) for row in self._finite(column) if row.values[column].mean] or [0]
            typical[column] = max(min(median(sizes), 10 * min(sizes)), median(sizes) / 100)
        return typical

    @cached_property
    def _winners(self) -> dict[str, Row | None]:
        return {column: self._winner(column) for column in self.columns}

    def _winner(self, column: str) -> Row | None:
        way = self.better.get(column)
        ranked = sorted(self._finite(column), key=lambda row: row.values[column].mean, reverse=way == "higher")
        if way is None or len(ranked) < 2:
            return None
        best, *others = ranked
        return best if all(differ(best.values[column], other.values[column]) for other in others) else None

    def _finite(self, column: str) -> list[Row]:
        return [row for row in self.rows if column in row.values and math.isfinite(row.values[column].mean)]


def format_number(value: float, typical: float, may_vanish: bool = False) -> str:
    """With the decimals that give `typical` three digits, so that a column lines up."""
    decimals = max(0, 2 - math.floor(math.log10(typical))) if typical and math.isfinite(typical) else 2
    lost = 0 < abs(value) < 10**-decimals and decimals > 3 and not may_vanish
    return f"{value:.1e}" if decimals > 5 or lost or abs(value) >= 1e7 else f"{value:.{decimals}f}"


def format_interval(value: SeedMean, typical: float) -> str:
    return f"[{', '.join(format_number(end, typical) for end in value.interval)}]" if value.interval else ""


def _letter(number: int) -> str:
    """a to z, then aa, ab and so on. A digit would read as an exponent."""
    return (_letter(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)

"""Deciding what each column of a table holds."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from fmrun.data.tables.cells import Cells
from fmrun.data.tables.column import BOOLEANS, TRUTH, Column
from fmrun.data.tables.dates import COMPACT, Dates, date_step, is_date, needs_order, read_days
from fmrun.data.tables.distinct import Distinct, matches
from fmrun.data.tables.identifiers import FEW, MOST_CATEGORIES, is_named_as_identifier, why_not_whole, why_not_words
from fmrun.data.tables.numerals import (
    affixes,
    decimal_step,
    has_decimal_commas,
    is_number,
    mark_beside_thousands,
    without_affixes,
)
from fmrun.data.tables.values import number_values, refusal, without_zero_decimals
from fmrun.errors import UserError, require

TYPES = ("number", "whole", "category", "boolean", "date", "dmy", "mdy", "ignore")


def types_setting(types: Mapping[str, str]) -> str:
    """The setting as it is typed in a shell, where braces around a comma need quotes."""
    entries = []
    for name, kind in types.items():
        mark = "'" if '"' in name else '"'
        entries.append(f"{mark}{name}{mark}:{kind}" if re.search(r"""[,:'"]""", name) else f"{name}:{kind}")
    value = "{" + ",".join(entries) + "}"
    return "dataset.types=" + (value if re.fullmatch(r"[\w{}:.-]+", value) else shlex.quote(value))


@dataclass(frozen=True)
class ColumnReader:
    """Infers the type of one column of a file, and parses its cells."""

    source: str  # the file, as messages name it
    cells: Cells
    index: int
    types: Mapping[str, str]  # dataset.types, by column name

    @property
    def name(self) -> str:
        return self.cells.names[self.index]

    @property
    def user_type(self) -> str | None:
        return self.types.get(self.name)

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.columns[self.index].type))

    @property
    def has_commas(self) -> bool:
        return self.is_text and bool(matches(self.cells.columns[self.index], ",").any())

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct.of(self.cells.columns[self.index])

    @cached_property
    def kind(self) -> str:
        """number, date, boolean or category, by the look of the cells. Reading them then refuses any strays."""
        if self.user_type:
            return {"whole": "number", "dmy": "date", "mdy": "date"}.get(self.user_type, self.user_type)
        cells = self.distinct.cells
        if self._share(matches(cells, COMPACT)) == 1 and not is_named_as_identifier(self.name, len(cells)):
            return "date"
        if not self.is_text:
            return "number"
        if self._are_most(is_number(cells)):
            return "category" if self._are_codes() else "number"
        if self._are_most(is_date(cells)):
            return "date"
        if len(cells) > FEW:
            return "category"
        words = {cell.casefold() for cell in cells.filter(~self.distinct.is_empty).to_pylist()}
        return "boolean" if words in [*map(set, BOOLEANS), {"true"}, {"false"}] else "category"

    def _are_codes(self) -> bool:
        """Whether these are postcodes, phone numbers or the like, whose leading zeros or plus signs matter."""
        cells = self.distinct.cells
        example = self.distinct.commonest(matches(cells, r"^0\d{3,99}$|^\+\d{8,99}$"))
        return bool(example) and self._share(matches(cells, rf"^[+\d]\d{{{len(example) - 1},}}$")) > 0.9

    def _share(self, found: np.ndarray) -> float:
        return self.distinct.counts[found].sum() / max(1, self.distinct.counts[~self.distinct.is_no_value].sum())

    def _are_most(self, found: np.ndarray) -> bool:
        """Whether the cells that aren't `found` are strays, rather than categories such as 5+ among 1, 2, 3 and 4."""
        strays, share = ~found & ~self.distinct.is_no_value, self._share(found)
        few_strays = self.distinct.counts[strays].sum() <= 2 and share >= 0.5
        return bool(share >= 0.9 or few_strays or found.sum() > max(FEW, 5 * strays.sum()))

    @cached_property
    def affixes(self) -> tuple[str, str]:
        signed = matches(self.distinct.cells, r"[^\w.,+-]") & ~self.distinct.is_no_value
        return affixes(self.distinct.commonest(signed)) if self._share(signed) > 0.5 else ("", "")

    def numerals(self) -> pa.ChunkedArray:
        """The cells from which to learn what the file's commas mean."""
        cells = self.distinct.cells
        return without_affixes(cells.filter(matches(cells, ",")), *self.affixes)

    def read(self, decimal_comma: bool, thousands: bool) -> tuple[Column, np.ndarray] | str:
        """The column and its value in each row, or why it is left out."""
        if self.distinct.is_empty.all() and self.user_type != "category":
            return "no values"
        if self.kind == "number":
            return self._numbers(decimal_comma, thousands)
        return self._dates() if self.kind == "date" else self._categories()

    def _numbers(self, decimal_comma: bool, thousands: bool) -> tuple[Column, np.ndarray] | str:
        distinct, is_text = self.distinct, self.is_text
        prefix, suffix = self.affixes
        column = Column(
            self.name,
            "number",
            empty=distinct.commonest(distinct.is_no_value) if is_text else "",
            prefix=prefix,
            suffix=suffix,
        )
        values = number_values(column, distinct, decimal_comma and is_text, thousands)
        if (wrong := np.isinf(values)).any():
            if not self.user_type and is_named_as_identifier(self.name, len(values)):
                return "identifiers"
            remedy = f"Correct or empty them. If the column holds categories, set {self._setting('category')}"
            strays = without_affixes(distinct.cells.filter(wrong), prefix, suffix)
            if not thousands and (is_number(strays) & matches(strays, r"\d\D\d{3}\b")).all():
                remedy = "To allow thousands separators, set dataset.decimal=point or dataset.decimal=comma."
            raise self._refusal(wrong, "aren't finite numbers", remedy)
        filled = ~np.isnan(values)
        if not filled.any():
            return "no values"
        if self.user_type == "whole" and (wrong := filled & (values != values.round())).any():
            raise self._refusal(wrong, "aren't whole numbers", f"Correct them. Or set {self._setting('number')}")
        step, rows = decimal_step(values[filled]), values[distinct.places]
        is_whole = (values[filled] == values[filled].round()).all()
        if is_whole and not self.user_type and (reason := why_not_whole(self.name, rows[~np.isnan(rows)])):
            return reason
        if step != 1 or self.user_type == "number":
            return replace(column, step=0.0 if step == 1 else step), rows
        padded = distinct.commonest(matches(distinct.cells, r"^0\d+$"))
        all_padded = padded and not matches(distinct.cells, rf"^\d{{1,{len(padded) - 1}}}$").any()
        return replace(column, kind="whole", step=1.0, digits=len(padded) if all_padded else 0), rows

    def _dates(self) -> tuple[Column, np.ndarray] | str:
        distinct = self.distinct
        filled = ~distinct.is_no_value
        if not filled.any():
            return "no values"
        orders = ["dmy", "mdy"] if needs_order(distinct.cells) else ["dmy"]
        orders = [self.user_type] if self.user_type in ("dmy", "mdy") else orders
        readings = {order: read_days(distinct.cells, order) for order in orders}
        order = min(readings, key=lambda order: np.isnan(readings[order]).sum())
        days = readings.pop(order)
        if (wrong := filled & np.isnan(days)).any():
            remedy = f"Write them as 2024-12-31. If they are categories, set {self._setting('category')}"
            raise self._refusal(wrong, "aren't dates", remedy)
        for other in readings.values():
            if not np.isnan(other[filled]).any() and (wrong := filled & (days != other)).any():
                remedy = f"If the day is first, set {self._setting('dmy')} and if the month is, {self._setting('mdy')}"
                raise self._refusal(wrong, "could have the day or the month first", remedy)
        some = np.flatnonzero(filled)[:: 1 + len(filled) // 10_000]
        date_format, utc_offset = Dates(distinct.cells.take(some)).spelling(order)
        days = read_days(distinct.cells, order, utc_offset) if utc_offset else days
        step, empty = date_step(days[filled]), distinct.commonest(~filled) if self.is_text else ""
        column = Column(self.name, "date", (), step, empty, date_format=date_format, utc_offset=utc_offset)
        return column, days[distinct.places]

    def _categories(self) -> tuple[Column, np.ndarray] | str:
        distinct, empty = self.distinct, self._empty_among_words()
        if empty.all():
            return "no values"
        in_doubt = self.kind == "category" and not self.user_type
        if in_doubt and (reason := why_not_words(self.name, distinct.cells.filter(~empty), distinct.counts[~empty])):
            return reason
        words = distinct.words(self.cells.is_csv)
        if (empty | matches(distinct.cells, r"^-?\d+([.,]0+)?$")).all():
            words = list(map(without_zero_decimals, words))
        meanings: list[object] = list(words)
        if self.kind == "boolean":
            meanings = [TRUTH.get(word.casefold()) for word in words]
            if (wrong := ~empty & np.array([meaning is None for meaning in meanings])).any():
                raise self._refusal(wrong, "aren't true or false", f"Correct them. Or set {self._setting('category')}")

        # Ties go to the first to appear, which unlike the alphabet doesn't depend on spelling.
        counts: Counter[object] = Counter()
        for place in np.flatnonzero(~empty):
            counts[meanings[place]] += distinct.counts[place]
        require(
            len(counts) <= MOST_CATEGORIES,
            f"The column {self.name!r} has {len(counts):,} categories, and the limit is {MOST_CATEGORIES:,}. "
            f"Merge the rare ones. Or set {self._setting('ignore')}",
        )
        numbers = {meaning: number for number, (meaning, _) in enumerate(counts.most_common())}
        spellings = {meanings[place]: words[place] for place in np.argsort(distinct.counts, kind="stable")}
        values = np.where(empty, np.nan, [numbers.get(meaning, np.nan) for meaning in meanings])
        categories = tuple(spellings[meaning] for meaning in numbers)
        column = Column(
            self.name, "boolean" if self.kind == "boolean" else "category", categories, 1.0, distinct.commonest(empty)
        )
        return column, values[distinct.places]

    def _empty_among_words(self) -> np.ndarray:
        distinct = self.distinct
        if self.kind == "boolean":
            return distinct.is_no_value
        others = distinct.cells.filter(~distinct.is_empty)
        if self.user_type and not is_number(others).all():  # the user's way to say that NA or ? is an answer
            return matches(distinct.cells, "^$")
        if matches(others, "^[A-Z]{2,5}$").all() and matches(others, "^(EU|EMEA|APAC|AS|AF|ZA|US|GB)$").any():
            return distinct.is_empty & ~matches(distinct.cells, "^NA$")  # North America, or Namibia
        return distinct.is_empty

    def _setting(self, kind: str) -> str:
        return types_setting({**self.types, self.name: kind})

    def _refusal(self, wrong: np.ndarray, fault: str, remedy: str) -> UserError:
        return refusal(self.source, self.name, self.distinct, wrong, self.cells.row_numbers, fault, remedy)


def number_convention(readers: Iterable[ColumnReader]) -> tuple[str | None, bool]:
    """What marks decimals, if the commas in the columns of numbers show that, and whether thousands are marked."""
    numerals = [reader.numerals() for reader in readers if reader.has_commas and reader.kind == "number"]
    if mark := mark_beside_thousands(numerals):
        return mark, True
    return "comma" if has_decimal_commas(numerals) else None, False

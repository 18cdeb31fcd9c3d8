"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow.compute import call_function

from fmrun.data.tables.distinct import matches, replaced
from fmrun.errors import UserError

NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")  # in any convention
PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
WITH_COMMA = r"^[+\x{2212}-]?\d*,\d+([eE][+-]?\d+)?$"
LIKE_THOUSANDS = r"^[+\x{2212}-]?[1-9]\d{0,2},\d{3}$"
CURRENCY = "[$\N{EURO SIGN}\N{POUND SIGN}\N{YEN SIGN}\N{INDIAN RUPEE SIGN}]"
PREFIX, SUFFIX = f"{CURRENCY}[ \xa0]?", f"[ \xa0]?(?:%|{CURRENCY})"
SPACED_THOUSANDS = r"\d['\x{2019} \x{a0}\x{202f}]\d{3}"
MOST_DECIMALS = 10


def has_decimal_commas(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the commas in these numbers mark decimals. Refuses if they may all mark thousands."""
    doubtful = None
    for column in columns:
        commas = matches(column, WITH_COMMA)
        if commas.any():
            if (commas & ~matches(column, LIKE_THOUSANDS)).any():
                return True
            doubtful = column[int(commas.argmax())]
    if doubtful is not None:
        raise UserError(
            f"The comma in '{doubtful}' could mark decimals or thousands. "
            "Say which marks decimals with dataset.decimal=comma or dataset.decimal=point."
        )
    return False


def mark_beside_thousands(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The decimal mark, if some number can only have thousands separators, as 1,234.5 and 1,234,567 do."""
    patterns = {"point": r"^\D?\d{1,3},\d{3}(\.\d+|(,\d{3})+(\.\d+)?)$", "comma": r"^\D?\d{1,3}(\.\d{3})+,\d+$"}
    shown = [mark for mark, pattern in patterns.items() if any(matches(cells, pattern).any() for cells in columns)]
    return shown[0] if len(shown) == 1 else None


def parse_numbers(column: pa.ChunkedArray, decimal_comma: bool, thousands: bool) -> np.ndarray:
    """Correctly rounded float64 values, with NaN for any cell that isn't a number."""
    if not decimal_comma:
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            return column.cast(pa.float64()).to_numpy()
    column = replaced(column, "\N{MINUS SIGN}", "-")
    mark, other = (",", r"\.") if decimal_comma else (r"\.", ",")
    grouping = rf"[{other}'\x{{2019}} \x{{a0}}\x{{202f}}]"
    allowed = ~matches(column, other)
    if thousands:
        grouped = matches(column, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({mark}\d*)?$")
        column = call_function("if_else", [grouped, replaced(column, grouping, ""), column])
        allowed |= grouped
    column = replaced(column, ",", ".")
    allowed &= matches(column, PLAIN)
    values = np.full(len(column), np.nan)
    values[allowed] = column.filter(allowed).cast(pa.float64()).to_numpy()
    return values


def is_number(cells: pa.ChunkedArray) -> np.ndarray:
    """Whether each cell is a number in some convention, with or without a currency or per cent sign."""
    sign = r"[+\x{2212}-]?"
    digits = r"(\d+[.,]?\d*|[.,]\d+|[1-9]\d{0,2}([.,'\x{2019} \x{a0}\x{202f}]\d{3})+([.,]\d*)?)"
    return matches(cells, rf"^'?{sign}({PREFIX})?{sign}{digits}([eE][+-]?\d+)?({SUFFIX})?$")


def affixes(cell: str) -> tuple[str, str]:
    """The currency or per cent signs before and after a number."""
    before, after = re.search(f"({PREFIX})(?=.*\\d)", cell), re.search(f"{SUFFIX}$", cell)
    return before[0] if before else "", after[0] if after else ""


def without_affixes(cells: pa.ChunkedArray, prefix: str, suffix: str) -> pa.ChunkedArray:
    """Other signs stay, so that euros among dollars are no numbers."""
    for sign in filter(None, (prefix.strip(), suffix.strip())):
        cells = replaced(cells, rf"^'|[ \xa0]?[{sign}][ \xa0]?", "")
    return cells


def decimal_step(values: np.ndarray) -> float:
    """The largest of 1, 0.1, 0.01 and so on of which all the values are multiples, or 0."""
    usual = np.median(np.abs(values))
    for decimals in range(MOST_DECIMALS + 1):
        if usual * 10**decimals > (1e12 if decimals else 2**53):  # any float64 would fit so fine a grid
            break
        slack = 1e-15 if decimals else 0  # forgives 0.1 + 0.2
        if all((np.abs(part.round(decimals) - part) <= slack * np.abs(part)).all() for part in (values[:99], values)):
            return 1 / 10**decimals
    return 0.0

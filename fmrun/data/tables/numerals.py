"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions, ReplaceSubstringOptions, call_function

from fmrun.errors import UserError

NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")  # in any convention
PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
WITH_COMMA = r"^[+\x{2212}-]?\d*,\d+([eE][+-]?\d+)?$"
LIKE_THOUSANDS = r"^[+\x{2212}-]?[1-9]\d{0,2},\d{3}$"


def has_decimal_commas(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the commas in these numbers mark decimals. Refuses if they may all mark thousands."""
    doubtful = None
    for column in columns:
        commas = _matches(column, WITH_COMMA)
        if commas.any():
            if (commas & ~_matches(column, LIKE_THOUSANDS)).any():
                return True
            doubtful = column[int(commas.argmax())]
    if doubtful is not None:
        raise UserError(
            f"The comma in '{doubtful}' could mark decimals or thousands. "
            "Say which marks decimals with dataset.decimal=comma or dataset.decimal=point."
        )
    return False


def parse_numbers(column: pa.ChunkedArray, decimal_comma: bool, thousands: bool) -> np.ndarray:
    """Correctly rounded float64 values, with NaN for any cell that isn't a number."""
    if not decimal_comma:
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            return column.cast(pa.float64()).to_numpy()
    column = _replace(column, "\N{MINUS SIGN}", "-")
    mark, other = (",", r"\.") if decimal_comma else (r"\.", ",")
    grouping = rf"[{other}'\x{{2019}} \x{{a0}}\x{{202f}}]"
    allowed = ~_matches(column, other)
    if thousands:
        grouped = _matches(column, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({mark}\d*)?$")
        column = call_function("if_else", [grouped, _replace(column, grouping, ""), column])
        allowed |= grouped
    column = _replace(column, ",", ".")
    allowed &= _matches(column, PLAIN)
    values = np.full(len(column), np.nan)
    values[allowed] = column.filter(allowed).cast(pa.float64()).to_numpy()
    return values


def _matches(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return call_function("match_substring_regex", [column], MatchSubstringOptions(pattern)).to_numpy()


def _replace(column: pa.ChunkedArray, pattern: str, replacement: str) -> pa.ChunkedArray:
    return call_function("replace_substring_regex", [column], ReplaceSubstringOptions(pattern, replacement))

"""Dates and times as days since 1970, and back in the spelling that they came in."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow.compute import ExtractRegexOptions, call_function

from fmrun.data.tables.distinct import Distinct, matches, replaced

DAY = 86_400  # seconds
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:end].lower(): number for number, name in enumerate(MONTHS, 1) for end in (3, 4, None)}
MONTH = f"(?:{'|'.join(MONTH_NUMBERS)})"
DATE = (
    rf"(?i)^(?P<first>\d{{4}}|\d\d?|{MONTH})(?P<gap>[-/. ] ?)(?P<middle>\d\d?|{MONTH})(?P<next_gap>[-/., ] ?)"
    r"(?P<last>\d{4}|\d\d?)"
    r"(?:(?P<joint>T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>\.\d+)?)?"
    r"(?P<half> ?[AP]M)?(?P<zone> ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?$"
)
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:\.0)?$"  # 20241231
LIKE_A_VERSION = r"^(\d\.\d+\.\d\d?|\d\d\.\d\.\d\d?|\d\d?\W\d+\W\d)$"
LAYOUTS = ("ymd", "dmy", "mdy")
YMD, DMY, MDY = range(3)
CELLS_PER_PIECE = 2**16
FIRST_SHORT_YEAR = 1969  # as in POSIX, 69 is 1969 and 68 is 2068


def is_date(cells: pa.ChunkedArray) -> np.ndarray:
    """Whether each cell has the look of a date. It may still be the 31st of February."""
    found = matches(cells, DATE)
    return found & ~matches(cells, LIKE_A_VERSION) if found.any() else found


@dataclass(frozen=True)
class Dates:
    """Cells of text, split into the parts of a date. An `order` is "dmy" or "mdy", and settles 01/02/2024."""

    cells: pa.ChunkedArray

    @cached_property
    def _parts(self) -> dict[str, Distinct]:
        cells = replaced(self.cells, COMPACT, r"\1-\2-\3")
        found = call_function("extract_regex", [cells], ExtractRegexOptions(DATE))
        return {field.name: Distinct.of(part) for field, part in zip(found.type, found.flatten(), strict=True)}

    def _each(self, part: str, meaning: Callable[[str], object]) -> np.ndarray:
        distinct = self._parts[part]
        return np.array([meaning(text) for text in distinct.cells.to_pylist()])[distinct.places]

    def _layouts(self, order: str) -> np.ndarray:
        """Each cell's index in LAYOUTS."""
        year_first = self._each("first", lambda text: len(text) == 4 and text.isdigit())
        named = [self._each(part, str.isalpha) for part in ("first", "middle")]
        return np.select([year_first, *named], [YMD, MDY, DMY], LAYOUTS.index(order))

    def days(self, order: str | None, utc_offset: int = 0) -> np.ndarray:
        """NaN for a cell that isn't a date, or that needs an order and has none. `utc_offset` is for those without."""
        if order is None:
            day_first, month_first = self.days("dmy", utc_offset), self.days("mdy", utc_offset)
            return np.where(day_first == month_first, day_first, np.nan)
        layouts = self._layouts(order)
        first, middle, last = (self._each(part, _number) for part in ("first", "middle", "last"))
        year = np.where(layouts == YMD, first, self._each("last", _year))
        month = np.where(layouts == MDY, first, middle)
        day = np.select([layouts == YMD, layouts == MDY], [last, middle], first)
        start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        date = start.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")

        hour, minute, second = (self._each(part, _number) for part in ("hour", "minute", "second"))
        valid = (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == start)
        valid &= (hour < 24) & (minute < 60) & (second < 60)
        afternoon = self._each("half", lambda text: "P" in text.upper())
        hour = np.where(self._each("half", bool), hour % 12 + 12 * afternoon, hour)
        minute = minute - self._each("zone", lambda text: _minutes_ahead(text) if text else utc_offset)
        seconds = date.astype(np.int64) * DAY + hour * 3600 + minute * 60 + second
        return np.where(valid, (seconds + self._each("fraction", lambda text: float(text or 0))) / DAY, np.nan)

    def spelling(self, order: str) -> tuple[str, int]:
        """The format of the first of the most detailed cells, and the minutes by which its zone is ahead of UTC."""
        if matches(self.cells, COMPACT).all():
            return "%Y%m%d", 0
        layouts = self._layouts(order)
        detail = sum(self._each(part, len) for part in ("minute", "second", "fraction"))
        # A format that shows the order is preferred, since other files of this table are read by it.
        shows_order = (layouts != YMD) & self._each("first", str.isdigit) & self._each("middle", str.isdigit)
        example = int(np.argmax(100 * shows_order + detail))
        layout, alike = LAYOUTS[layouts[example]], layouts == layouts[example]
        text = {name: part.cells[int(part.places[example])].as_py() for name, part in self._parts.items()}

        def code(part: str, letter: str) -> str:
            lengths = self._each(part, len)[alike]
            if text[part].isalpha():
                return "%B" if lengths.max() > 4 else "%b"
            if letter == "y":
                return "%Y" if len(text[part]) == 4 else "%y"
            return f"%-{letter}" if (lengths == 1).any() else f"%{letter}"

        first, middle, last = map(code, ("first", "middle", "last"), layout, strict=False)
        spelled = first + text["gap"] + middle + text["next_gap"] + last
        if text["hour"]:
            spelled += text["joint"] + code("hour", "I" if text["half"] else "H") + ":%M"
            spelled += ":%S" if text["second"] else ""
            spelled += f".%{min(len(text['fraction']) - 1, 6)}f" if text["fraction"] else ""
            spelled += re.sub(r"\w+", "%p", text["half"]) + text["zone"]
        return spelled, _minutes_ahead(text["zone"])


def read_days(cells: pa.ChunkedArray, order: str | None, utc_offset: int = 0) -> np.ndarray:
    """`Dates.days` a piece at a time, since a date's parts take many times its memory."""
    starts = range(0, len(cells), CELLS_PER_PIECE)
    return np.concatenate([Dates(cells.slice(start, CELLS_PER_PIECE)).days(order, utc_offset) for start in starts])


def needs_order(cells: pa.ChunkedArray) -> bool:
    return bool(matches(cells, r"^\d\d?\W+\d").any())


def order_of(date_format: str) -> str | None:
    """The order that a format shows, if it is one that spells 01/02/2024."""
    found = re.match(r"%-?([dm])\W+%-?[dm]", date_format)
    return found and {"d": "dmy", "m": "mdy"}[found[1]]


def date_step(days: np.ndarray) -> float:
    """A day, an hour, a minute, a second or a millisecond, in days, or 0."""
    microseconds = _microseconds(days)
    for seconds in (DAY, 3600, 60, 1, 0.001):
        if not (microseconds % round(seconds * 1e6)).any():
            return seconds / DAY
    return 0.0


def moments(days: np.ndarray) -> np.ndarray:
    """As datetime64, with NaT for NaN."""
    return np.where(np.isnan(days), np.datetime64("NaT", "us"), _microseconds(np.nan_to_num(days)).astype("M8[us]"))


def spell_dates(days: np.ndarray, date_format: str, utc_offset: int = 0) -> list[str]:
    """strftime's codes, but in English everywhere, with %-d for a day without padding and %3f for milliseconds."""
    time = moments(days) + np.timedelta64(utc_offset, "m")
    year, month = np.divmod(time.astype("M8[M]").astype(np.int64) + 1970 * 12, 12)
    day = (time.astype("M8[D]") - time.astype("M8[M]")).astype(np.int64) + 1
    seconds, microseconds = np.divmod((time - time.astype("M8[D]")).astype(np.int64), 10**6)
    hour = seconds // 3600
    numbers = {"Y": year, "y": year % 100, "m": month + 1, "d": day}
    numbers |= {"H": hour, "I": (hour + 11) % 12 + 1, "M": seconds // 60 % 60, "S": seconds % 60}

    pieces = []
    for flag, letter, literal in re.findall(r"%([-\d]?)(\w)|([^%]+)", date_format):
        if literal:
            pieces.append([literal] * len(days))
        elif letter in "bB":
            pieces.append(np.array([name[: 3 if letter == "b" else None] for name in MONTHS])[month].tolist())
        elif letter == "p":
            pieces.append(np.where(hour < 12, "AM", "PM").tolist())
        elif letter == "f":
            pieces.append([f"{value:06}"[: int(flag)] for value in microseconds.tolist()])
        else:
            width = 1 if flag else 4 if letter == "Y" else 2
            pieces.append([str(value).zfill(width) for value in numbers[letter].tolist()])
    return list(map("".join, zip(*pieces, strict=True)))


def _microseconds(days: np.ndarray) -> np.ndarray:
    """Centuries from 1970, a float64 of days is coarser than a microsecond. Its noise is rounded away."""
    microseconds = days * (DAY * 1e6)
    coarse = np.round(microseconds / 1000).astype(np.int64) * 1000
    return np.where(
        np.abs(microseconds - coarse) <= np.abs(microseconds) * 4e-16, coarse, microseconds.round().astype(np.int64)
    )


def _number(text: str) -> int:
    return MONTH_NUMBERS.get(text.lower(), 0) if text.isalpha() else int(text or 0)


def _year(text: str) -> int:
    year = int(text or 0)
    return year if len(text) == 4 else FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100


def _minutes_ahead(zone: str) -> int:
    found = re.search(r"([+-])(\d\d):?(\d\d)?", zone)
    return int(found[1] + "1") * (int(found[2]) * 60 + int(found[3] or 0)) if found else 0

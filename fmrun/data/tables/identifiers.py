"""Columns that name or describe single rows, which a model could only copy.

Each function says what the column holds, in words for the user, or None if it can be modelled.
"""

import re

import numpy as np
import pyarrow as pa

from fmrun.data.tables.distinct import matches

MOST_CATEGORIES = 1000
FEW = 20  # so few values, each of which recurs, are groups rather than individuals

PERSON = "customer|cust|client|user|patient|person|employee|member|student|subject|participant|owner|author|passenger"
PERSONAL_HEADING = (
    rf"(.* )?((first|last|middle|full|given|family|maiden|sur|fore|nick|contact|{PERSON}) ?name|ssn|passport|iban)"
)
CONTACT_HEADING = r"(.* )?(e ?mail|(tele|cell)?phone|mobile|tel|fax|address|street)( number| no)?( \d)?"
ID_HEADING = (
    rf"(.* )?(id|uu?id|guid|identifier|mrn)|id .*|(p|row|order|record|case|item|{PERSON})id"
    rf"|({PERSON}|account|order|invoice|ticket|card|serial|record|case|policy)( ?(number|num|no|nr|key|code|ref))"
    rf"|{PERSON}"
)
ROW_HEADING = r"|index|idx|row|rownames|row (number|num|no)|no|nr|key|serial|unnamed \d+|level 0"
TIME_HEADING = r"(.* )?(years?|yr|months?|weeks?|days?|hours?|minutes?|seconds?|time|timestamp|t|step|age|rank)"

SHAPES = {
    "e-mail addresses": r"[^@\s]+@[^@\s]+\.\pL+",
    "web addresses": r"^(https?://|www\.)|^\d{1,3}(\.\d{1,3}){3}(:\d+)?$",
    "phone-like numbers": r"^\+?\(?\d{1,4}\)?([-. ]\(?\d{2,5}\)?){2,4}$|^\(\d{3}\) ?\d{3}-\d{4}$",
    "identifiers": r"(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}",
}
SERIAL_CODE = r"^\pL{0,12}[-_#]?\d{3,}$|^\pL{1,12}[-_#]\d+$"
GIVEN_NAME = (
    r"(?i)(^|, )(mrs?|ms|miss|dr|james|john|robert|michael|william|david|richard|joseph|thomas|daniel|paul|mark|peter"
    r"|mary|patricia|jennifer|linda|elizabeth|susan|sarah|karen|emma|olivia|ann|anna|alice|bob|carol|jane|laura|maria"
    r"|jose|juan|carlos|luis|ana|hans|jean|marie|ivan|olga|ali|ahmed|mohammed|omar|fatima|wei|li|priya|raj|yuki)\.? \pL"
)


def is_named_as_identifier(name: str, distinct: int) -> bool:
    """A few shops with an id each are categories, but a few customers are still people."""
    heading = _heading(name)
    few = 2 if re.fullmatch(rf"(.* )?({PERSON}) ?(id|number|no)", heading) else FEW
    return distinct > few and bool(re.fullmatch(ID_HEADING, heading))


def why_not_words(name: str, cells: pa.ChunkedArray, counts: np.ndarray) -> str | None:
    """`cells` are the distinct ones that aren't empty, and `counts` say how often each occurs."""
    heading, distinct, rows = _heading(name), len(cells), counts.sum()
    once = (counts == 1).sum()
    some = cells[:2000]
    for holds, pattern in SHAPES.items():
        if matches(some, pattern).mean() > (0.2 if "@" in pattern else 0.8):
            return holds
    if re.fullmatch(PERSONAL_HEADING, heading) or matches(some, GIVEN_NAME).sum() > max(1, 0.15 * len(some)):
        return "names"
    if re.fullmatch(CONTACT_HEADING, heading) and (distinct > FEW or matches(some, r"\d").mean() > 0.5):
        return "contact details"
    are_sentences = matches(some, r"(\S+\s+){4}\S|.{60}").mean() > 0.5  # as a survey's few answers may be
    if (are_sentences and (distinct > FEW or once > distinct / 4)) or matches(some, "(?s).{100}").mean() > 0.5:
        return "free text"
    if (once > 0.3 * rows and distinct > FEW / 2) or once == rows > 2:
        return "unique or nearly unique text"
    if distinct > FEW and once > distinct / 2 and matches(some, r"(\S+\s+){2}\S").mean() > 0.5:
        return "free text"
    if distinct > FEW and heading == "name":
        return "names"
    if is_named_as_identifier(name, distinct) or (distinct > 5 * FEW and matches(some, SERIAL_CODE).mean() > 0.9):
        return "identifiers"
    return f"over {MOST_CATEGORIES:,} categories" if distinct > MOST_CATEGORIES else None


def why_not_whole(name: str, values: np.ndarray) -> str | None:
    """`values` are whole numbers, one for each row that has one."""
    heading, distinct = _heading(name), np.unique(values)
    low, high = distinct[0], distinct[-1]
    unique = len(distinct) == len(values) > 2
    if is_named_as_identifier(name, len(distinct)) or (unique and re.fullmatch(ID_HEADING, heading)):
        return "identifiers"
    if re.fullmatch(ROW_HEADING, heading) and unique:
        return "row numbers"
    if re.fullmatch(f"{CONTACT_HEADING}|{PERSONAL_HEADING}", heading) and low >= 1e6:
        return "phone-like numbers"
    if re.fullmatch(TIME_HEADING, heading) or len(distinct) < FEW:
        return None
    are_years = low >= 1500 and high <= 2200
    if len(distinct) >= 0.98 * len(values) and high - low < 1.2 * len(distinct) and not are_years:
        return "serial numbers"
    # Measurements this large vary in length or are rounded. Unix times, in seconds or milliseconds, do neither.
    are_times = any(low >= 5e8 * unit and high < 2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    same_length = low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    are_unrounded = np.mean(distinct % 10 == 0) < 0.5 or 1e15 < high < 1e20  # float64 may itself round the latter
    if same_length and are_unrounded and not are_times:
        return "phone-like numbers"
    return None


def _heading(name: str) -> str:
    """In lower case and with single spaces: customerID and CUSTOMER_ID are both "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()

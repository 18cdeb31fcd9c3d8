"""How readers tell the user what they found."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from fmrun.errors import UserError

MOST_LISTED = 10
OPTION = r"(?<= )dataset(?==|\.(?!json)\w)"  # readers write their remedies as dataset.size=N or dataset=table
SENTENCE_WITH_OPTION = rf"(?<=[.\n]) ?[A-Z](?:(?!\. ).)*{OPTION}.*"

_group: ContextVar[str | None] = ContextVar("group", default="dataset")


def listed(items: Sequence[object] | np.ndarray, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(map(str, items[:MOST_LISTED]))
    return shown if len(items) <= MOST_LISTED else f"{shown}{separator}and {len(items) - MOST_LISTED:,} more"


def shortened(text: str, longest: int = 60) -> str:
    return text if len(text) <= longest else text[:longest] + "..."


def notify(message: str) -> None:
    """Report a decision that the user didn't ask for and may want to change."""
    print(printable(_reworded(message)), file=sys.stderr, flush=True)


def printable(name: str) -> str:
    """A file's name, with any bytes that aren't UTF-8 spelled as in caf\\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def options_under(group: str | None) -> Iterator[None]:
    """Readers' messages name the options of this group, such as `source`, or none if the user can't set any."""
    token = _group.set(group)
    try:
        yield
    except UserError as error:
        raise UserError(_reworded(str(error))) from error
    finally:
        _group.reset(token)


def _reworded(message: str) -> str:
    group = _group.get()
    return re.sub(OPTION, group, message) if group else re.sub(SENTENCE_WITH_OPTION, "", message).rstrip()

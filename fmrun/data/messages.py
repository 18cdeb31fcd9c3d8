"""How readers tell the user what they found."""

import sys
from collections.abc import Sequence

import numpy as np

MOST_LISTED = 10


def listed(items: Sequence[object] | np.ndarray, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(map(str, items[:MOST_LISTED]))
    return shown if len(items) <= MOST_LISTED else f"{shown}{separator}and {len(items) - MOST_LISTED:,} more"


def notify(message: str) -> None:
    """Report a decision that the user didn't ask for and may want to change."""
    print(message, file=sys.stderr, flush=True)

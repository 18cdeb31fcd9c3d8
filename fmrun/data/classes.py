"""The order of classes."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np


def number_classes(names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each name's index, and the classes: whole numbers in numeric order, then words alphabetically."""
    # macOS spells accents with combining characters; keyboards don't.
    tidy = {name: unicodedata.normalize("NFC", name.strip()) for name in set(names)}
    classes = sorted(
        set(tidy.values()),
        key=lambda name: (int(name) if re.fullmatch(r"-?\d+", name) else np.inf, name.casefold(), name),
    )
    index = {name: number for number, name in enumerate(classes)}
    return np.fromiter((index[tidy[name]] for name in names), np.int64, len(names)), tuple(classes)

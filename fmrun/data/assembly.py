"""The steps that readers share: holding examples out, and fitting the codec."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fmrun.data.chunks import checksum
from fmrun.data.codecs import Codec, Pixels, Standardize
from fmrun.data.dataset import Dataset
from fmrun.data.duplicates import first_occurrences
from fmrun.data.messages import notify
from fmrun.data.tables.schema import Schema
from fmrun.errors import require
from fmrun.files import digest

FEWEST_TO_SPLIT = 20
MOST_HELD_OUT = 10_000


def check_holdout(holdout: float) -> None:
    require(
        isinstance(holdout, int | float) and 0 <= holdout < 1,
        f"Can't hold out {holdout!r}. Give a fraction from 0 up to, but not including, 1, as in dataset.holdout=0.1.",
    )


def held_out_rows(
    count: int, holdout: float, labels: np.ndarray | None = None, first: np.ndarray | None = None
) -> np.ndarray:
    """A fixed pseudo-random choice of rows that leaves every class something to train on.

    Rows that share an entry of `first`, the index of their first occurrence, are held out together or not at all.
    """
    wanted = min(round(holdout * count), MOST_HELD_OUT)
    if count < FEWEST_TO_SPLIT or not wanted:
        return np.arange(0)
    first = np.arange(count) if first is None else first
    sizes = np.bincount(first, minlength=count)
    order = np.random.RandomState(0).permutation(count)  # NumPy keeps this generator's stream frozen
    order = order[sizes[order] > 0]  # a group is drawn by its first row alone, so its size doesn't favour it

    places = np.empty(count, np.int64)
    places[order] = np.arange(len(order))
    earliest = np.full(1 if labels is None else labels.max() + 1, count)
    np.minimum.at(earliest, np.zeros_like(first) if labels is None else labels, places[first])
    candidates = np.delete(order, earliest[earliest < count])

    held_out = np.zeros(count, bool)
    while len(candidates := candidates[sizes[candidates] <= wanted]):
        taken = candidates[sizes[candidates].cumsum() <= wanted]
        held_out[taken] = True
        candidates, wanted = candidates[len(taken) :], wanted - int(sizes[taken].sum())
    test = np.flatnonzero(held_out[first])
    if repeats := count - len(order):
        outcome = "stay on its side of the split" if len(test) else "can't be parted from it, so none is held out"
        notify(f"{repeats:,} of the {count:,} examples repeat an earlier one, and {outcome}.")
    return test


def split(x: np.ndarray, holdout: float, labels: np.ndarray | None, rules: int) -> np.ndarray:
    """The rows of x to hold out. The rules of 0.1.0 took no notice of duplicates."""
    return held_out_rows(len(x), holdout, labels, first_occurrences(x) if holdout and rules > 1 else None)


def assemble(
    x: np.ndarray,
    test: np.ndarray,
    labels: np.ndarray | None = None,
    classes: tuple[str, ...] = (),
    *,
    captions: Sequence[str] | None = None,
    columns: Sequence[str] = (),
    label_column: str | None = None,
    codec: Codec | None = None,
    known_checksum: str | None = None,
    schema: Schema | None = None,
) -> Dataset:
    """The dataset that trains on every row of x but `test`."""
    train = np.delete(np.arange(len(x)), test)
    if codec is None:
        is_pictures = x.dtype == np.uint8
        codec = Pixels.fit(x, train) if is_pictures else Standardize.fit(x, train, columns, label_column)
    text = hashlib.sha256()
    for caption in captions or ():
        text.update(caption.encode() + b"\0")
    conditions = None if labels is None else checksum(labels), classes, text.hexdigest()
    fingerprint = digest(known_checksum or checksum(x), checksum(test), conditions)
    if schema and any(column.categories for column in schema.columns):
        fingerprint = digest(fingerprint, [column.meanings for column in schema.columns])
    return Dataset(x, train, test, codec, fingerprint, labels, classes, captions, schema)

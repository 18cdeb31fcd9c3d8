"""A user's NumPy file: .npy, or .npz with examples `x`, optional labels `y` and optional paired `c`."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from fmrun.data.assembly import assemble, check_holdout, split
from fmrun.data.chunks import checksum, chunks, map_array
from fmrun.data.classes import number_classes
from fmrun.data.dataset import Dataset
from fmrun.data.layouts import arrange, is_pictures
from fmrun.data.messages import listed, notify
from fmrun.data.series import CLIP_LAYOUTS, SERIES_LAYOUTS, arrange_series, series_layout
from fmrun.errors import UserError, require
from fmrun.files import digest
from fmrun.limits import require_memory

LAYOUTS = ("nhwc", "nchw", *SERIES_LAYOUTS, "points")
ARRAY_SUFFIXES = (".npy", ".npz")


def read_array(path: str, holdout: float, layout: str | None = None, rules: int = 2) -> Dataset:
    check_holdout(holdout)
    require(layout in (None, *LAYOUTS), f"There is no layout {layout!r}. Use dataset.layout={listed(LAYOUTS)}.")
    file = Path(str(path)).expanduser()
    x, y = read_values(file)
    layout = layout or (series_layout(x) if rules > 1 else None)
    if layout in SERIES_LAYOUTS:
        x = arrange_series(x, layout)
    elif layout == "points":
        require(x.ndim != 4, f"An array of shape {x.shape} holds pictures or fields. Leave out dataset.layout=points.")
    elif rules > 1 or is_pictures(x):  # 0.1.0 left other arrays as they were, whatever the layout
        x = arrange(x, layout)
    if not (x.dtype == np.uint8 and (x.ndim == 4 or layout in CLIP_LAYOUTS)):
        x = as_floats(x, file)
    labels, classes = (None, ()) if y is None else _labels(y, len(x))
    data = assemble(x, split(x, holdout, labels, rules), labels, classes)
    return data if rules == 1 else with_paired(replace(data, is_series=layout in SERIES_LAYOUTS), file)


def with_paired(data: Dataset, file: Path) -> Dataset:
    """With the `c` of the .npz file that it came from, if that has any."""
    if (vectors := read_paired(file)) is None:
        return data
    require(len(vectors) == len(data.x), f"'{file}' has {len(vectors)} rows of c for {len(data.x)} examples.")
    return replace(data, paired=vectors, fingerprint=digest(data.fingerprint, checksum(vectors)))


def read_paired(file: Path) -> np.ndarray | None:
    if file.suffix.lower() != ".npz" or not file.is_file():
        return None
    with _reading(file), np.load(file) as archive:
        c = archive.get("c")
    if c is None:
        return None
    require(c.ndim and c.dtype.kind in "biuf" and np.isfinite(c).all(), f"c in '{file}' must hold finite numbers.")
    return c


def read_values(file: Path, finite: bool = True) -> tuple[np.ndarray, np.ndarray | None]:
    """The examples, which are real numbers, and any labels, both as they are stored."""
    x, y = _load(file)
    require(x.ndim and x.size, f"'{file}' holds no examples: its shape is {x.shape}. Save an array (n, ...).")
    require(x.dtype.kind in "biuf", f"'{file}' holds {x.dtype} values. Save real numbers or uint8 pictures.")
    if finite and x.dtype.kind == "f":
        usable = np.concatenate([np.isfinite(part).reshape(len(part), -1).all(1) for part in chunks(x)])
        require(
            usable.all(),
            f"'{file}' has NaN or infinite values in row {listed(np.flatnonzero(~usable))}, counting from 0. "
            "Remove or fill them.",
        )
    return x, y


def as_floats(x: np.ndarray, file: Path) -> np.ndarray:
    if x.dtype not in (np.float16, np.float32, np.float64):
        require_memory(8 * x.size, f"Converting '{file}' to floats", "Save it as float32 in a .npy file.")
        x = x.astype(np.float64)
    return x[:, None] if x.ndim == 1 else x


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"'{file}' is damaged, or holds Python objects. Save arrays of numbers or strings with np.savez."
        ) from error


def _load(file: Path) -> tuple[np.ndarray, np.ndarray | None]:
    require(file.is_file(), f"There is no file '{file}'. Give the path of a .npy or .npz file.")
    require(
        file.suffix.lower() in ARRAY_SUFFIXES,
        f"'{file}' isn't a .npy or .npz file. For CSV or Parquet, use dataset=table.",
    )
    with _reading(file):
        archive = np.load(file, mmap_mode="r")
        if isinstance(archive, np.ndarray):
            return map_array(file), None
        with archive:
            # The last pair of names is what np.savez(file, x) and `fmrun sample` write.
            for examples, labels in (("x", "y"), ("X", "y"), ("arr_0", "labels")):
                if examples in archive:
                    unknown = set(archive.files) - {examples, labels, "c"}
                    if unknown and labels not in archive:
                        notify(f"'{file}' has no labels '{labels}'. Ignoring {', '.join(sorted(unknown))}.")
                    size = sum(
                        member.file_size
                        for member in archive.zip.infolist()
                        if member.filename.removesuffix(".npy") in (examples, labels)
                    )
                    require_memory(size, f"Unpacking '{file}'", "Save it as .npy, which may exceed memory.")
                    return archive[examples], archive.get(labels)
    raise UserError(f"'{file}' holds {archive.files} but no 'x'. Save it with np.savez(file, x=..., y=...).")


def _labels(y: np.ndarray, count: int) -> tuple[np.ndarray, tuple[str, ...]]:
    require(
        y.shape in ((count,), (count, 1)),
        f"The labels y have shape {y.shape}, but x has {count} examples. Give one label for each.",
    )
    y = y.ravel()
    if y.dtype.kind == "f":
        wrong = np.flatnonzero(~np.isfinite(y) | (y != np.round(y)))
        if len(wrong):
            raise UserError(f"y[{wrong[0]}] is {y[wrong[0]]}. Labels must be whole numbers or strings.")
        y = y.astype(np.int64)
    distinct, rows = np.unique(y, return_inverse=True)
    labels, classes = number_classes(distinct.astype(str).tolist())
    return labels[rows], classes

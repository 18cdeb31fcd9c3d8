"""A user's folder of pictures, decoded once into a memory-mapped cache."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from fmrun.data.assembly import assemble, check_holdout, held_out_rows
from fmrun.data.chunks import checksum, map_array
from fmrun.data.dataset import Dataset
from fmrun.data.duplicates import first_occurrences
from fmrun.data.images.captions import is_caption_file, read_captions
from fmrun.data.images.classes import read_classes
from fmrun.data.images.decoding import DEFAULT_SIZE, decode_folder
from fmrun.data.images.depth import Depth
from fmrun.data.images.listing import walk
from fmrun.data.messages import MOST_LISTED, listed, notify
from fmrun.errors import require
from fmrun.files import atomic, cached, digest

LONGEST_SIDE = 4096
CACHE_FORMAT = b"2"


@dataclass(frozen=True)
class Survey:
    counts: dict[tuple[str, ...], int]  # pictures in each directory that has any, in order
    signature: str  # changes with any picture file
    has_text: bool


@dataclass(frozen=True)
class Report:
    """What decoding found. It follows the pixels in their file, so that neither can outlive the other."""

    failures: list[tuple[int, str]]
    checksum: str
    repeats: list[tuple[int, int]]  # a picture, and the first that equals it
    deep_range: tuple[int, int] | None  # black and white in 16-bit files, if they don't span all their bits


def read_folder(
    path: str,
    holdout: float,
    skip_unreadable: bool,
    size: int | Sequence[int] | None = None,
    channels: int | None = None,
    caption: str | None = None,
    rules: int = 2,
) -> Dataset:
    check_holdout(holdout)
    require(channels in (None, 1, 3), f"Use dataset.channels=1 for grey or 3 for colour, not {channels!r}.")
    sides = None if size is None else _sides(size)
    root = Path(str(path)).expanduser().resolve()
    require(root.is_dir(), f"There is no folder '{root}'. Give a folder of pictures, unpacked.")
    survey = _survey(root)
    require(survey.counts, f"'{root}' holds no pictures. Give a folder with files such as .jpg or .png.")
    labels, classes = read_classes(root, survey.counts, rules)

    pixels = _cache(root, survey, sides, channels, rules)
    x, report = _read_cache(pixels)
    failures = dict(report.failures)
    if failures:
        message = "These pictures are unreadable:\n  " + listed(list(failures.values()), "\n  ")
        if len(failures) > MOST_LISTED:
            names = pixels.with_suffix(".txt")
            with atomic(names) as draft:
                draft.write_text("\n".join(failures.values()) + "\n", encoding="utf-8")
            message += f", all named in {names}"
        require(
            skip_unreadable and len(failures) < sum(survey.counts.values()),
            f"{message}\nFix or remove them. Or go on without them with dataset.skip_unreadable=true.",
        )
        notify(f"{message}\nGoing on without them.")
        if labels is not None:
            remaining, labels = np.unique(np.delete(labels, list(failures)), return_inverse=True)
            classes = tuple(classes[index] for index in remaining)
    if report.deep_range:
        black, white = report.deep_range
        notify(f"Reading the 16-bit pictures with {black:,} as black and {white:,} as white, to fit their values.")
    if size is None and x.shape[1:3] == DEFAULT_SIZE:
        notify(f"Using the pictures at {x.shape[1]}x{x.shape[2]}. Choose another size with dataset.size.")
    captions = read_captions(root, caption, set(failures), rules) if survey.has_text else None
    first = np.arange(len(x))
    for row, earlier in report.repeats:
        first[row] = earlier
    test = held_out_rows(len(x), holdout, labels, first if rules > 1 else None)
    return assemble(x, test, labels, classes, captions=captions, known_checksum=report.checksum)


def _sides(size: int | Sequence[int]) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    require(
        len(sides) == 2 and all(isinstance(side, int) and 1 <= side <= LONGEST_SIDE for side in sides),
        f"The size {size!r} must be a side from 1 to {LONGEST_SIDE}, or two. Give it as in dataset.size=[48,64].",
    )
    return sides[0], sides[1]


def _survey(root: Path) -> Survey:
    counts, signature, has_text = {}, hashlib.sha256(CACHE_FORMAT), False
    for directory in walk(root):
        has_text |= any(map(is_caption_file, directory.others))
        if directory.pictures:
            counts[directory.path.relative_to(root).parts] = len(directory.pictures)
        for name in directory.pictures:
            path = f"{directory.path}{os.sep}{name}"
            signature.update(os.fsencode(path))
            with suppress(OSError):  # decoding names a broken link
                status = os.stat(path)  # noqa: PTH116 (making a Path would double the time)
                # Copying can preserve a file's modification time, but not its change time.
                signature.update(f":{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:".encode())
    return Survey(counts, signature.hexdigest()[:16], has_text)


def _cache(root: Path, survey: Survey, size: tuple[int, int] | None, channels: int | None, rules: int) -> Path:
    """A .npy file of the decoded pictures, followed by their report."""

    def decode(draft: Path) -> None:
        for outdated in draft.parent.glob("[!.]*"):  # or each edit would leave a copy of the dataset behind
            if not outdated.name.startswith(survey.signature):
                outdated.unlink(missing_ok=True)
        failures, depth = decode_folder(root, sum(survey.counts.values()), size, channels, rules, draft)
        x = map_array(draft)
        first = first_occurrences(x).tolist() if len(x) else []
        repeats = [(row, earlier) for row, earlier in enumerate(first) if row != earlier]
        deep_range = (depth.black, depth.white) if depth and depth != Depth() else None
        report = Report(sorted(failures.items()), checksum(x), repeats, deep_range)
        with draft.open("a", encoding="ascii") as file:
            json.dump(asdict(report), file)

    return cached(f"folders/{digest(str(root), size, channels)}/{survey.signature}-{rules}.npy", decode)


def _read_cache(path: Path) -> tuple[np.ndarray, Report]:
    x = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        file.seek(x.offset + x.nbytes)
        return np.asarray(x), Report(**json.load(file))

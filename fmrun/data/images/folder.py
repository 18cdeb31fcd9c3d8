"""A user's folder of pictures, decoded once into a memory-mapped cache."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmrun.data.assembly import assemble, check_holdout, held_out_rows, number_classes
from fmrun.data.chunks import checksum, map_array
from fmrun.data.dataset import Dataset
from fmrun.data.images.captions import METADATA, read_captions
from fmrun.data.images.decoding import DEFAULT_SIZE, decode_folder
from fmrun.data.images.listing import walk
from fmrun.data.messages import MOST_LISTED, listed, notify
from fmrun.errors import UserError, require
from fmrun.files import cached, digest, read_json, write_json

LONGEST_SIDE = 4096
SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclass(frozen=True)
class Survey:
    counts: dict[tuple[str, ...], int]  # pictures in each directory that has any, in order
    signature: str  # changes with any picture file
    has_text: bool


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
    require(channels in (None, 1, 3), f"channels={channels!r} must be 1 for grey or 3 for colour.")
    sides = None if size is None else _sides(size)
    root = Path(str(path)).expanduser().resolve()
    require(root.is_dir(), f"There is no folder '{root}'. Give a folder of pictures, unpacked.")
    survey = _survey(root)
    require(survey.counts, f"'{root}' holds no pictures. Give a folder with files such as .jpg or .png.")
    labels, classes = _classes(root, survey.counts)

    pixels, report = _cache(root, survey, sides, channels)
    failures = dict(read_json(report)["failures"])
    if failures:
        message = "These pictures are unreadable:\n  " + listed(list(failures.values()), "\n  ")
        if len(failures) > MOST_LISTED:
            message += f", all named in {report}"
        require(
            skip_unreadable and len(failures) < sum(survey.counts.values()),
            f"{message}\nFix or remove them, or go on without them with dataset.skip_unreadable=true.",
        )
        notify(f"{message}\nGoing on without them.")
        if labels is not None:
            remaining, labels = np.unique(np.delete(labels, list(failures)), return_inverse=True)
            classes = tuple(classes[index] for index in remaining)
    x = map_array(pixels)
    if size is None and x.shape[1:3] == DEFAULT_SIZE:
        notify(f"Using the pictures at {x.shape[1]}x{x.shape[2]}. Choose another size with dataset.size.")
    captions = read_captions(root, caption, set(failures)) if survey.has_text else None
    test = held_out_rows(len(x), holdout, labels)
    return assemble(x, test, labels, classes, captions=captions, known_checksum=read_json(report)["checksum"])


def _sides(size: int | Sequence[int]) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    require(
        len(sides) == 2 and all(isinstance(side, int) and 1 <= side <= LONGEST_SIDE for side in sides),
        f"size={size!r} must be a side from 1 to {LONGEST_SIDE}, or two as [height,width].",
    )
    return sides[0], sides[1]


def _survey(root: Path) -> Survey:
    counts, signature, has_text = {}, hashlib.sha256(), False
    for directory in walk(root):
        has_text |= any(name.lower().endswith((".txt", *METADATA)) for name in directory.others)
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


def _classes(root: Path, counts: dict[tuple[str, ...], int]) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Classes are the first level of subfolders at which the pictures part ways."""
    folders = list(counts)
    while all(len(parts) > 1 and parts[0] == folders[0][0] for parts in folders):
        root, folders = root / folders[0][0], [parts[1:] for parts in folders]
    if not all(folders):
        if any(folders):
            notify(f"Classes are unavailable, because some pictures in '{root}' are outside any subfolder.")
        return None, ()
    labels, classes = number_classes([parts[0] for parts in folders])
    if len(classes) > 1 and {name.lower() for name in classes} <= SPLIT_NAMES:
        raise UserError(f"'{root}' holds splits ({listed(classes)}), not classes. Give the training folder inside it.")
    return np.repeat(labels, list(counts.values())), classes


def _cache(root: Path, survey: Survey, size: tuple[int, int] | None, channels: int | None) -> tuple[Path, Path]:
    """The decoded pictures, and a report with their checksum and the files that failed."""
    name = f"folders/{digest(str(root), size, channels)}/{survey.signature}"

    def decode(draft: Path) -> None:
        for outdated in draft.parent.glob("[!.]*"):  # or each edit would leave a copy of the dataset behind
            if not outdated.name.startswith(survey.signature):
                outdated.unlink(missing_ok=True)
        failures = decode_folder(root, sum(survey.counts.values()), size, channels, draft)
        report = {"failures": sorted(failures.items()), "checksum": checksum(map_array(draft))}
        write_json(draft.with_name(f"{survey.signature}.json"), report)

    pixels = cached(f"{name}.npy", decode)
    return pixels, pixels.with_suffix(".json")

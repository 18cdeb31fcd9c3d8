"""A user's folder of pictures or clips, decoded once into a memory-mapped cache."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from fmrun.data.assembly import assemble, check_holdout, held_out_rows
from fmrun.data.chunks import checksum, map_array
from fmrun.data.dataset import Dataset, Files
from fmrun.data.duplicates import first_occurrences
from fmrun.data.images.captions import is_caption_file, read_captions
from fmrun.data.images.classes import read_classes
from fmrun.data.images.clips import CLIP_SUFFIXES, FEWEST_FRAMES, TOO_SHORT, Cut, decode_clips
from fmrun.data.images.decoding import DEFAULT_SIZE, decode_folder
from fmrun.data.images.depth import Depth
from fmrun.data.images.listing import picture_paths, walk
from fmrun.data.images.pictures import SUFFIXES, is_animated
from fmrun.data.messages import MOST_LISTED, listed, notify
from fmrun.errors import require
from fmrun.files import atomic, cached, digest

LONGEST_SIDE, MOST_FRAMES = 4096, 4096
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
    clips: list[int] | None = None  # how many each readable file was cut into


def read_folder(
    path: str,
    holdout: float,
    skip_unreadable: bool,
    size: int | Sequence[int] | None = None,
    channels: int | None = None,
    caption: str | None = None,
    frames: int | None = None,
    stride: int = 1,
    rules: int = 2,
) -> Dataset:
    check_holdout(holdout)
    require(channels in (None, 1, 3), f"Use dataset.channels=1 for grey or 3 for colour, not {channels!r}.")
    sides = None if size is None else _sides(size)
    root = Path(str(path)).expanduser().resolve()
    require(root.is_dir(), f"There is no folder '{root}'. Give a folder of pictures, unpacked.")
    survey, cut = _pictures_or_clips(root, frames, stride)
    suffixes, things = (CLIP_SUFFIXES, "clips") if cut else (SUFFIXES, "pictures")
    labels, classes = read_classes(root, survey.counts, rules, suffixes)

    pixels = _cache(root, survey, sides, channels, cut, rules)
    x, report = _read_cache(pixels)
    failures = dict(report.failures)
    if failures:
        message = f"These {things} are unreadable:\n  " + listed(list(failures.values()), "\n  ")
        if len(failures) > MOST_LISTED:
            names = pixels.with_suffix(".txt")
            with atomic(names) as draft:
                draft.write_text("\n".join(failures.values()) + "\n", encoding="utf-8")
            message += f", all named in {names}"
        shorter = ", or lower dataset.frames" if any(TOO_SHORT in reason for reason in failures.values()) else ""
        require(
            skip_unreadable and len(failures) < sum(survey.counts.values()),
            f"{message}\nFix or remove them{shorter}. Or go on without them with dataset.skip_unreadable=true.",
        )
        notify(f"{message}\nGoing on without them.")
        if labels is not None:
            remaining, labels = np.unique(np.delete(labels, list(failures)), return_inverse=True)
            classes = tuple(classes[index] for index in remaining)
    if report.deep_range:
        black, white = report.deep_range
        notify(f"Reading the 16-bit pictures with {black:,} as black and {white:,} as white, to fit their values.")
    if size is None and x.shape[-3:-1] == DEFAULT_SIZE:
        notify(f"Using the {things} at {x.shape[-3]}x{x.shape[-2]}. Choose another size with dataset.size.")
    captions = read_captions(root, caption, set(failures), rules, suffixes) if survey.has_text else None
    first = np.arange(len(report.clips or x))
    for row, earlier in report.repeats:
        first[row] = earlier
    test = held_out_rows(len(first), holdout, labels, first if rules > 1 else None)
    if report.clips:  # neighbouring clips are nearly alike, so a file stays on one side of the split
        if len(x) > len(first):
            notify(f"Cut {len(first):,} files into {len(x):,} clips of {x.shape[1]} frames.")
        files = np.repeat(np.arange(len(first)), report.clips)
        test, labels = np.flatnonzero(np.isin(files, test)), None if labels is None else labels[files]
        captions = captions and [captions[file] for file in files]
    data = assemble(x, test, labels, classes, captions=captions, known_checksum=report.checksum)
    return replace(data, files=Files(root, suffixes, set(failures), report.clips))


def _pictures_or_clips(root: Path, frames: int | None, stride: int) -> tuple[Survey, Cut | None]:
    """Without `frames`, a folder is read as clips only if it has no pictures."""
    require(
        frames is None or FEWEST_FRAMES <= frames <= MOST_FRAMES,
        f"A clip has {FEWEST_FRAMES} to {MOST_FRAMES} frames, not {frames}. Give them as in dataset.frames=16.",
    )
    require(stride >= 1, f"Frames can't be {stride} apart. Use dataset.stride=1 or more.")
    if frames is None and (survey := _survey(root, SUFFIXES)).counts:
        require(stride == 1, f"'{root}' is read as pictures. Give dataset.frames too, or leave out the stride.")
        first = next(picture_paths(root))
        if first.lower().endswith(".gif") and is_animated(first):
            notify("Using each animation's first frame. For clips, give their length as in dataset.frames=16.")
        return survey, None
    survey = _survey(root, CLIP_SUFFIXES)
    if frames is None:
        require(survey.counts, f"'{root}' holds no pictures. Give a folder with files such as .jpg, .png or .mp4.")
    require(survey.counts, f"'{root}' holds no GIF or video files. For pictures, leave out dataset.frames.")
    return survey, Cut(frames, stride)


def _sides(size: int | Sequence[int]) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    require(
        len(sides) == 2 and all(isinstance(side, int) and 1 <= side <= LONGEST_SIDE for side in sides),
        f"The size {size!r} must be a side from 1 to {LONGEST_SIDE}, or two. Give it as in dataset.size=[48,64].",
    )
    return sides[0], sides[1]


def _survey(root: Path, suffixes: Collection[str]) -> Survey:
    counts, signature, has_text = {}, hashlib.sha256(CACHE_FORMAT), False
    for directory in walk(root, suffixes):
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


def _cache(
    root: Path, survey: Survey, size: tuple[int, int] | None, channels: int | None, cut: Cut | None, rules: int
) -> Path:
    """A .npy file of the decoded pictures, followed by their report."""

    def decode(draft: Path) -> None:
        for outdated in draft.parent.glob("[!.]*"):  # or each edit would leave a copy of the dataset behind
            if not outdated.name.startswith(survey.signature):
                outdated.unlink(missing_ok=True)
        depth = clips = None
        if cut:
            failures, clips = decode_clips(root, cut, size, channels, draft)
        else:
            failures, depth = decode_folder(root, sum(survey.counts.values()), size, channels, rules, draft)
        x = map_array(draft)
        first = first_occurrences(x).tolist() if len(x) else []
        if clips:  # files that open alike are taken for repeats
            openings = np.take(first, np.cumsum(clips) - clips)
            first = first_occurrences(openings[:, None]).tolist()
        repeats = [(row, earlier) for row, earlier in enumerate(first) if row != earlier]
        deep_range = (depth.black, depth.white) if depth and depth != Depth() else None
        report = Report(sorted(failures.items()), checksum(x), repeats, deep_range, clips)
        with draft.open("a", encoding="ascii") as file:
            json.dump(asdict(report), file)

    return cached(f"folders/{digest(str(root), size, channels, *(cut or ()))}/{survey.signature}-{rules}.npy", decode)


def _read_cache(path: Path) -> tuple[np.ndarray, Report]:
    x = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        file.seek(x.offset + x.nbytes)
        return np.asarray(x), Report(**json.load(file))

"""Many picture files into one array on disk."""

import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from fmrun.data.chunks import write_chunks
from fmrun.data.images.depth import Depth
from fmrun.data.images.listing import picture_paths
from fmrun.data.images.pictures import (
    DepthNeeded,
    Unreadable,
    deep_range,
    fit_picture,
    is_grey,
    open_picture,
    pillow_settings,
)
from fmrun.data.messages import printable
from fmrun.limits import require_disk
from fmrun.progress import Progress

LONGEST_NATIVE_SIDE = 128
DEFAULT_SIZE = (64, 64)
MOST_THREADS = 16
SHORTEST_THREADED_SIDE = 64
BYTES_PER_TASK = 2**17

Failures = dict[int, str]  # a picture's position in the folder -> its path and what is wrong with it


@dataclass(frozen=True)
class Layout:
    """The shape that pictures are stored in. Guessed parts hold only until a picture contradicts them."""

    size: tuple[int, int]
    channels: int
    size_is_guess: bool
    channels_are_guess: bool
    depth: Depth | None  # unknown until a 16-bit picture turns up

    def suiting(self, picture: Image.Image) -> Layout:
        if self.size_is_guess and (picture.height, picture.width) != self.size:
            return replace(self, size=DEFAULT_SIZE, size_is_guess=False)
        if self.channels_are_guess and not is_grey(picture):
            return replace(self, channels=3, channels_are_guess=False)
        return self


class _Contradicted(Exception):
    def __init__(self, better: Layout) -> None:
        self.better = better


def decode_folder(
    root: Path, count: int, size: tuple[int, int] | None, channels: int | None, rules: int, output: Path
) -> tuple[Failures, Depth | None]:
    """Write the readable pictures to `output` as uint8 (n, H, W, C). Returns the others, and any 16-bit scale."""
    with pillow_settings(rules):
        # Guessing, and starting again if need be, spares the usual folder a pass to survey its pictures.
        first = _first_size(root, rules)
        native = size is None and max(first) <= LONGEST_NATIVE_SIDE
        depth = Depth() if rules == 1 else None  # 0.1.0 took every 16-bit file to use all its bits
        layout = Layout(first if native else size or DEFAULT_SIZE, channels or 1, native, channels is None, depth)
        while True:
            output.unlink(missing_ok=True)  # an earlier attempt's space is free again
            what = f"{count:,} pictures at {layout.size[0]}x{layout.size[1]}"
            require_cache_room(count, (*layout.size, layout.channels), what, output)
            # Threads, unlike processes, can be started from any worker, and Pillow decodes without the GIL.
            # But thumbnails cost little besides Python, so more threads would only fight over the GIL.
            are_thumbnails = max(*first, *layout.size) < SHORTEST_THREADED_SIDE
            threads = 1 if are_thumbnails else min(os.cpu_count() or 1, MOST_THREADS)
            failures: Failures = {}
            try:
                write_chunks(output, _decode_all(root, count, layout, rules, threads, failures))
                return failures, layout.depth
            except _Contradicted as contradiction:
                layout = contradiction.better
            except DepthNeeded:
                layout = replace(layout, depth=_fit_depth(root, count, rules, threads))


def require_cache_room(count: int, shape: tuple[int, ...], what: str, output: Path) -> None:
    remedy = "Make room for the cache, or move it with the variable FMRUN_CACHE. Or lower dataset.size."
    require_disk(count * math.prod(shape), output.parent, f"Decoding {what}", remedy)


def _first_size(root: Path, rules: int) -> tuple[int, int]:
    for path in picture_paths(root):
        with suppress(Unreadable):  # the full pass reports it
            picture = open_picture(path, None, Depth(), rules)
            return picture.height, picture.width
    return DEFAULT_SIZE


def _fit_depth(root: Path, count: int, rules: int, threads: int) -> Depth:
    extremes: set[int] = set()
    paths = picture_paths(root)
    with ThreadPoolExecutor(threads) as pool, Progress("Measuring 16-bit pictures", count) as progress:
        while task := list(islice(paths, 4 * threads)):
            extremes.update(*pool.map(lambda path: deep_range(path, rules), task))
            progress.advance(len(task))
    return Depth.fit(min(extremes), max(extremes)) if extremes else Depth()


def _decode_all(
    root: Path, count: int, layout: Layout, rules: int, threads: int, failures: Failures
) -> Iterator[np.ndarray]:
    paths = enumerate(picture_paths(root))
    per_task = max(1, BYTES_PER_TASK // (layout.size[0] * layout.size[1] * 3))
    pending: deque[tuple[int, Future[np.ndarray]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        with Progress("Decoding pictures", count) as progress:
            while (task := list(islice(paths, per_task))) or pending:
                if task:
                    pending.append((len(task), pool.submit(_decode, task, layout, rules, failures)))
                if not task or len(pending) > 2 * threads:  # a short queue keeps memory flat
                    done, pixels = pending.popleft()
                    yield pixels.result()
                    progress.advance(done)
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(task: list[tuple[int, str]], layout: Layout, rules: int, failures: Failures) -> np.ndarray:
    pixels = []
    for position, path in task:
        try:
            picture = open_picture(path, None if layout.size_is_guess else max(layout.size), layout.depth, rules)
        except Unreadable as reason:
            failures[position] = printable(f"{path}: {reason}")
            continue
        if (better := layout.suiting(picture)) != layout:
            raise _Contradicted(better)
        pixels.append(fit_picture(picture, *layout.size, layout.channels))
    return np.frombuffer(b"".join(pixels), np.uint8).reshape(len(pixels), *layout.size, layout.channels)

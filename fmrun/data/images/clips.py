"""GIF and video files, cut into clips of equal length in one array on disk."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, repeat
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fmrun.data.chunks import write_chunks
from fmrun.data.images.decoding import DEFAULT_SIZE, LONGEST_NATIVE_SIDE, Failures, require_cache_room
from fmrun.data.images.listing import picture_paths
from fmrun.data.images.pictures import MOST_PIXELS, Unreadable, fit_picture, is_grey, over_white
from fmrun.data.messages import printable
from fmrun.errors import UserError, import_extra
from fmrun.limits import require_memory
from fmrun.progress import Progress

VIDEO_SUFFIXES = {"avi", "flv", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "ogv", "webm", "wmv"}
CLIP_SUFFIXES = VIDEO_SUFFIXES | {"gif"}
# FFmpeg goes by a file's content, and would otherwise follow a playlist to other files.
CONTAINERS = "asf,avi,flv,gif,matroska,mov,mpeg,mpegts,mpegvideo,ogg"
USUAL_FRAMES, FEWEST_FRAMES = 16, 2
TOO_SHORT = "too short for a clip"
LONGEST_HOLD = 100  # frames that one may stand for


class Cut(NamedTuple):
    """How files become clips."""

    frames: int | None  # in a clip
    stride: int


class Video(NamedTuple):
    """What a file says by its first frame and its packets."""

    path: str
    size: tuple[int, int]
    length: int  # in frames, roughly
    period: int  # the usual duration of one, in the file's own unit


def decode_clips(
    root: Path, cut: Cut, size: tuple[int, int] | None, channels: int | None, output: Path
) -> tuple[Failures, list[int]]:
    """Write uint8 (n, frames, H, W, C) to `output`. Returns the files that gave no clips, and the others' counts."""
    import_extra("av", "video")
    videos, failures, counts = {}, {}, {}

    @contextmanager
    def noting_failure(position: int, path: str) -> Iterator[None]:
        try:
            yield
        except Unreadable as reason:
            failures[position] = printable(f"{path}: {reason}")

    for position, path in enumerate(picture_paths(root, CLIP_SUFFIXES)):
        with noting_failure(position, path):
            videos[position] = _inspect(path)
    lengths = [len(range(0, video.length, cut.stride)) for video in videos.values()] or [USUAL_FRAMES]
    frames = cut.frames or max(FEWEST_FRAMES, min(USUAL_FRAMES, median_high(lengths)))
    height, width = size or _shared_size(list(videos.values()))
    depth = channels or (1 if all(map(_is_grey, videos.values())) else 3)
    shape, total = (frames, height, width, depth), sum(length // frames for length in lengths)
    require_cache_room(total, shape, f"{total:,} clips of {frames} frames at {height}x{width}", output)

    def clips() -> Iterator[np.ndarray]:
        yield np.empty((0, *shape), np.uint8)
        with Progress("Decoding clips", len(videos)) as progress:
            for position, video in videos.items():
                counts[position] = 0
                with noting_failure(position, video.path):
                    for clip in _clips(video, shape, cut.stride):
                        counts[position] += 1
                        yield clip
                progress.advance(1)

    write_chunks(output, clips())
    if damaged := [position for position in failures if counts.get(position)]:  # their first clips are written
        videos = {position: video for position, video in videos.items() if position not in damaged}
        write_chunks(output, clips())
    return failures, [count for position, count in counts.items() if position not in failures]


def read_clips(path: str, shape: tuple[int, ...]) -> np.ndarray:
    """One file's clips, as uint8 (n, *shape)."""
    try:
        video = _inspect(path)
        count = video.length // shape[0]
        require_memory(2 * count * math.prod(shape), f"The {count:,} clips of '{path}'", "Give a shorter file.")
        return np.concatenate(list(_clips(video, shape, stride=1)))
    except Unreadable as reason:
        raise UserError(printable(f"{path}: {reason}.")) from None


def _shared_size(videos: Sequence[Video]) -> tuple[int, int]:
    sizes = {video.size for video in videos}
    return sizes.pop() if len(sizes) == 1 and max(videos[0].size) <= LONGEST_NATIVE_SIDE else DEFAULT_SIZE


def _is_grey(video: Video) -> bool:
    with suppress(Unreadable):  # decoding reports it
        return all(map(is_grey, _frames(video.path, video.period)))
    return True


def _clips(video: Video, shape: tuple[int, ...], stride: int) -> Iterator[np.ndarray]:
    """One after another, each as (1, *shape). Frames that are left over are dropped."""
    frames, length = (fit_picture(frame, *shape[1:]) for frame in _frames(video.path, video.period, stride)), shape[0]
    clip = list(islice(frames, length))
    if len(clip) < length:
        raise Unreadable(f"{TOO_SHORT} of {length} frames, with {len(clip)}")
    while len(clip) == length:
        yield np.frombuffer(b"".join(clip), np.uint8).reshape(1, *shape)
        clip = list(islice(frames, length))


def _frames(path: str, period: int, stride: int = 1) -> Iterator[Image.Image]:
    """Upright, in RGB, and evenly spaced in time: a GIF stores a run of equal frames as one that lasts longer."""
    with _opened(path) as stream:
        decoded = stream.container.decode(stream)
        shown = (each for frame in decoded for each in repeat(frame, _hold(frame.duration, period)))
        for frame in islice(shown, 0, None, stride):
            has_alpha = any(component.is_alpha for component in frame.format.components)
            picture = Image.fromarray(frame.to_ndarray(format="rgba" if has_alpha else "rgb24"))
            yield over_white(picture).rotate(frame.rotation, expand=True)


def _inspect(path: str) -> Video:
    with _opened(path) as stream:
        durations = Counter(packet.duration or 0 for packet in stream.container.demux(stream) if packet.size)
        period = min(durations, key=lambda duration: (-durations[duration], duration), default=0)
        count = sum(times * _hold(duration, period) for duration, times in durations.items())
    for first in _frames(path, period):  # the stream's own size may be on its side
        return Video(path, (first.height, first.width), count, period)
    raise Unreadable("has no frames")


def _hold(duration: int | None, period: int) -> int:
    return min(LONGEST_HOLD, max(1, round(duration / period))) if duration and period else 1


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """The file's video stream."""
    av = import_extra("av", "video")
    options = {"format_whitelist": CONTAINERS}
    try:
        with av.open(f"file:{path}", container_options=options) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise Unreadable("holds no video in a supported format")
            if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
                raise Unreadable(f"over the limit of {MOST_PIXELS:,} pixels")
            yield stream
    except OSError as error:
        raise Unreadable(error.strerror) from error
    except av.FFmpegError as error:
        raise Unreadable("damaged, or not a video in a supported format") from error

"""Which arrays are signals or clips, and where their channels are."""

import numpy as np

from fmrun.data.layouts import CHANNEL_COUNTS, MOST_CHANNELS, as_pictures_if_rescaled
from fmrun.data.messages import notify
from fmrun.errors import require

SIGNAL_LAYOUTS, CLIP_LAYOUTS = ("ncl", "nlc"), ("nthwc", "ncthw", "ntchw")
SERIES_LAYOUTS = (*SIGNAL_LAYOUTS, *CLIP_LAYOUTS)
SHORTEST_SIGNAL = 8


def series_layout(x: np.ndarray) -> str | None:
    """That of an array whose shape shows it to hold signals or clips."""
    if x.ndim == 3 and x.dtype != np.uint8:
        _, channels, length = x.shape
        if length >= SHORTEST_SIGNAL and length > channels:
            return "ncl"
        if max(channels, length) >= SHORTEST_SIGNAL:
            notify(f"Reading the array {x.shape} as points. If it holds signals, give dataset.layout=nlc or ncl.")
    if x.ndim != 5:
        return None
    if x.dtype == np.uint8:
        return _clip_layout(x.shape)
    if x.shape[4] <= MOST_CHANNELS:
        notify(f"Reading the array {x.shape} as points. If it holds clips, give dataset.layout=nthwc or ncthw.")
        return None
    if x.shape[2] in CHANNEL_COUNTS and x.shape[1] > MOST_CHANNELS:
        notify(f"Reading the array {x.shape} as {x.shape[1]} channels. If those are frames, give dataset.layout=ntchw.")
    return "ncthw"


def arrange_series(x: np.ndarray, layout: str) -> np.ndarray:
    """Signals as (n, C, length), 8-bit clips as uint8 (n, frames, H, W, C), and others as (n, C, frames, H, W)."""
    axis = layout.index("c")
    require(
        len(layout) - x.ndim in (0, 1),
        f"The array {x.shape} doesn't have the {len(layout)} axes of its layout. Leave out dataset.layout={layout}.",
    )
    x = x if x.ndim == len(layout) else np.expand_dims(x, axis)
    if layout in CLIP_LAYOUTS:
        last = np.moveaxis(x, axis, -1)
        if x.dtype == np.uint8:
            return last
        if layout == "nthwc" and (clips := as_pictures_if_rescaled(last)) is not None:
            return clips
    if axis != 1:
        notify(f"Moving the channels of the array {x.shape} to its second axis, where samples will have them.")
    return np.moveaxis(x, axis, 1)


def _clip_layout(shape: tuple[int, ...]) -> str:
    if shape[4] in CHANNEL_COUNTS:
        return "nthwc"
    possible = [layout for layout in CLIP_LAYOUTS if shape[layout.index("c")] in CHANNEL_COUNTS]
    require(
        len(possible) == 1,
        f"The shape of the uint8 clips {shape} doesn't show where their channels are. "
        "Say so with dataset.layout=nthwc, ncthw or ntchw.",
    )
    return possible[0]

"""Which axis of an array holds the channels, and whether its numbers are pictures."""

import numpy as np

from fmrun.data.chunks import chunks
from fmrun.data.messages import notify
from fmrun.errors import require
from fmrun.limits import require_memory

CHANNEL_COUNTS = (1, 3, 4)
MOST_CHANNELS = max(CHANNEL_COUNTS)
PICTURE_RANGES = ((0, 1), (-1, 1), (0, 255))  # black and white, as programs store 8-bit pictures in floats


def is_pictures(x: np.ndarray) -> bool:
    return x.dtype == np.uint8 and x.ndim in (3, 4)


def arrange(x: np.ndarray, layout: str | None) -> np.ndarray:
    """Pictures as uint8 (n, H, W, C), fields as (n, C, H, W), and points as they are."""
    require(
        layout is None or x.ndim in (3, 4),
        f"An array of shape {x.shape} holds no pictures or fields. Leave out dataset.layout={layout}.",
    )
    if x.ndim == 3 and (layout or is_pictures(x)):
        x, layout = (x[:, None], "nchw") if layout == "nchw" else (x[..., None], "nhwc")
    if is_pictures(x):
        return x.transpose(0, 2, 3, 1) if (layout or _picture_layout(x.shape)) == "nchw" else x
    if layout == "nchw" or not (layout or _seems_channels_last(x.shape)):
        return x
    if (pictures := as_pictures_if_rescaled(x)) is not None:
        return pictures
    require(
        layout,
        f"The channels of the {x.dtype} array {x.shape} could be first or last. "
        "Say which with dataset.layout=nchw or dataset.layout=nhwc.",
    )
    notify(f"The values of the array {x.shape} aren't 8-bit levels, so it is read as fields. Samples will be NCHW.")
    return x.transpose(0, 3, 1, 2)


def as_pictures_if_rescaled(x: np.ndarray) -> np.ndarray | None:
    """For an array whose channels are last."""
    pictures = as_uint8(x) if x.shape[-1] in CHANNEL_COUNTS else None
    if pictures is not None:
        notify(f"Reading the {x.dtype} array {x.shape} as the 8-bit pictures that it holds. Samples will be uint8.")
    return pictures


def as_uint8(x: np.ndarray) -> np.ndarray | None:
    """The 8-bit pictures that x is a rescaled copy of, if it is one."""
    for black, white in PICTURE_RANGES if x.dtype.kind in "bf" else PICTURE_RANGES[-1:]:
        if all(_levels(part, black, white) is not None for part in chunks(x)):
            require_memory(x.size, f"Converting the array {x.shape} to uint8", "Save it as uint8 in a .npy file.")
            pictures = np.empty(x.shape, np.uint8)
            for part, converted in zip(chunks(x), chunks(pictures), strict=True):
                converted[:] = _levels(part, black, white)
            return pictures
    return None


def _levels(x: np.ndarray, black: int, white: int) -> np.ndarray | None:
    precision = 1e-3 if x.dtype == np.float16 else 1e-6  # float64 is often widened from float32
    x, per_unit = x.astype(np.float64), 255 / (white - black)
    exact = (x - black) * per_unit
    levels = exact.round().clip(0, 255)
    return levels if (np.abs(exact - levels) <= precision * (np.abs(x) + abs(black)) * per_unit).all() else None


def _picture_layout(shape: tuple[int, ...]) -> str:
    first, last = shape[1] in CHANNEL_COUNTS, shape[3] in CHANNEL_COUNTS
    require(
        first != last,
        f"The channels of uint8 pictures {shape} could be first or last. "
        "Say which with dataset.layout=nchw or dataset.layout=nhwc. For grey clips, give dataset.layout=nthwc.",
    )
    return "nchw" if first else "nhwc"


def _seems_channels_last(shape: tuple[int, ...]) -> bool:
    """Whether (n, C, H, W) would make fields of many channels that are only a few values wide."""
    if len(shape) != 4:
        return False
    _, height, width, channels = shape
    return channels <= MOST_CHANNELS and (min(height, width) > MOST_CHANNELS or height == width > channels)

"""Pictures of more than 8 bits a channel, and the one scale that brings a folder's to 8."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Self

import numpy as np
from PIL import Image, ImageFile

FEWEST_LEVELS = 32
COLOUR_MODES = ("RGB", "RGBA")
DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA|[RGBA]);16[BLN]")
OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@dataclass(frozen=True)
class Depth:
    """Values from `black` to `white` become the levels 0 to 255."""

    black: int = 0
    bits: int = 16

    @classmethod
    def fit(cls, lowest: int, highest: int) -> Self:
        """The fewest bits that hold these values, as a 12-bit camera's files don't say that they use only 12."""
        bits = max(8, highest.bit_length())
        span = highest - lowest
        if bits > 8 and 0 < span < FEWEST_LEVELS << (bits - 8):  # a narrow band far from 0, as in thermal pictures
            return cls(lowest, max(8, span.bit_length()))
        return cls(0, bits)

    @property
    def white(self) -> int:
        return self.black + 2**self.bits - 1

    def reduce(self, values: np.ndarray) -> Image.Image:
        """`values` are (H, W), or (H, W, C) with any alpha fourth, which always spans 16 bits."""
        levels = ((values - self.black) >> (self.bits - 8)).astype(np.uint8)
        if values.ndim == 3:
            levels[..., 3:] = values[..., 3:] >> 8
        return Image.fromarray(levels)


def is_deep(picture: ImageFile.ImageFile) -> bool:
    """Of a picture that is open but not yet loaded."""
    if picture.mode.startswith(("I", "F")):
        return True
    if picture.format not in ("PNG", "TIFF") or picture.mode not in COLOUR_MODES:
        return False
    return all(DEEP_COLOUR.fullmatch(_packing(tile)) for tile in picture.tile)


def low_bytes(file: IO[bytes], load: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    """Pillow keeps the high bytes of 16-bit colour. Told that the byte order is the other, it keeps the low ones."""
    picture = Image.open(file, formats=("PNG", "TIFF"))
    # Grey with alpha has only one byte order. Unpacked as 8-bit RGBA, its low bytes are green and alpha.
    grey = _packing(picture.tile[0]) == "LA;16B"
    for index, tile in enumerate(picture.tile):
        packing = "RGBA" if grey else _packing(tile)[:-1] + OTHER_BYTE_ORDER[_packing(tile)[-1]]
        picture.tile[index] = tile._replace(args=(packing, *tile.args[1:]) if isinstance(tile.args, tuple) else packing)
    values = np.asarray(load(picture))
    return values[..., [1, 1, 1, 3]] if grey else values


def _packing(tile: tuple) -> str:
    arguments = tile[3]
    return arguments[0] if isinstance(arguments, tuple) else arguments

"""The U-Net, batch and regularisation that suit a budget and a number of pictures. See docs/performance.md."""

import math
from typing import Any, NamedTuple

from fmrun.hardware import RATES
from fmrun.modalities.modality import Effort
from fmrun.nets.patches import fitting_patch
from fmrun.nets.recipe import Recipe

COST = 50  # multiply-adds of a lean U-Net, per patch and block and squared width
LARGEST_ON_A_CPU = 4  # rung, for a budget in steps, which says nothing of how long the user will wait
SAFE_EPOCHS, MOST_EPOCHS = 30, 500
MOST_AUGMENT, MOST_DROPOUT = 0.3, 0.1


class Rung(NamedTuple):
    width: int
    blocks: int
    batch_size: int
    steps: int  # from which it beats the rung before
    pictures: int  # with fewer, it would learn them by heart


LADDER = (
    Rung(32, 1, 64, 0, 0),
    Rung(48, 1, 64, 3000, 1000),
    Rung(64, 1, 64, 5000, 2000),
    Rung(64, 2, 64, 8000, 4000),
    Rung(96, 2, 128, 15_000, 8000),
    Rung(128, 3, 256, 30_000, 16_000),
    Rung(192, 4, 512, 60_000, 32_000),
)


def picture_defaults(effort: Effort, pictures: int) -> dict[str, Any]:
    channels, height, width = effort.shape
    patch = fitting_patch(effort.shape, side=16, largest=4)
    least_width = 16 * math.ceil(channels * patch**2 / 12)  # narrower features can't carry a patch's noise

    def seen(rung: Rung) -> float:
        """Examples, by the end of the budget."""
        if not effort.minutes:
            return (effort.steps or Recipe.steps) * (
                effort.batch_size or (Recipe.batch_size if effort.sized else rung.batch_size)
            )
        cost = 3 * COST * height * width / patch**2 * rung.blocks * max(rung.width, least_width) ** 2
        devices = effort.devices if effort.device == "cuda" else 1  # CPU processes share their cores
        return 60 * effort.minutes * RATES[effort.device] * devices / cost

    ladder = LADDER if effort.minutes or effort.device == "cuda" else LADDER[:LARGEST_ON_A_CPU]
    *_, rung = (rung for rung in ladder if seen(rung) >= rung.steps * rung.batch_size and pictures >= rung.pictures)
    repetition = min(1, max(0, math.log(seen(rung) / pictures / SAFE_EPOCHS, MOST_EPOCHS / SAFE_EPOCHS)))
    network = {
        "width": max(rung.width, least_width),
        "blocks": rung.blocks,
        "dropout": round(MOST_DROPOUT * repetition, 2),
    }
    return {
        "architecture": network,
        "time": {"name": "logit_normal", "mean": 0.0, "std": 1.2},
        "blend": not effort.sized,
        "batch_size": None if effort.sized else rung.batch_size,
        "augment": round(MOST_AUGMENT * repetition, 2),
    }

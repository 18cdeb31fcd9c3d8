"""The U-Net, batch and regularisation that suit a budget and a number of pictures. See docs/performance.md."""

import math
from typing import Any, NamedTuple

from fmrun.hardware import RATES
from fmrun.modalities.modality import Effort
from fmrun.nets.convolutions import carrying_width, usual_patch
from fmrun.nets.recipe import Recipe

LARGEST_ON_A_CPU = 4  # rung, for a budget in steps, which says nothing of how long the user will wait
SAFE_EPOCHS, MOST_EPOCHS = 30, 500
MOST_AUGMENT, MOST_DROPOUT = 0.3, 0.1
# By the number of axes. A kernel has three weights along each, and a clip teaches as much as several pictures.
RELATIVE_COST, BATCH_DIVISOR = {1: 0.6, 2: 1, 3: 2.5}, {1: 1, 2: 1, 3: 4}


class Rung(NamedTuple):
    size: str
    width: int
    blocks: int
    cost: int  # multiply-adds of a pass, per patch and squared width
    batch_size: int
    steps: int  # from which it beats the rung before, at equal work
    pictures: int  # with fewer, it would learn them by heart


LADDER = (
    Rung("tiny", 32, 1, 55, 64, 0, 0),
    Rung("tiny", 48, 1, 55, 64, 3000, 1000),
    Rung("small", 48, 2, 90, 64, 6000, 2000),
    Rung("small", 64, 2, 90, 64, 12_000, 4000),
    Rung("small", 96, 2, 90, 64, 15_000, 8000),
    Rung("base", 96, 2, 330, 128, 15_000, 16_000),
    Rung("base", 192, 2, 330, 512, 30_000, 32_000),
)


def picture_defaults(effort: Effort, pictures: int) -> dict[str, Any]:
    axes, patch = len(effort.shape) - 1, usual_patch(effort.shape)
    patches, least_width = math.prod(effort.shape[1:]) / patch**axes, carrying_width(effort.shape, patch)

    def cost(rung: Rung) -> float:
        """Of training on one example, whose backward pass costs double."""
        return 3 * rung.cost * RELATIVE_COST[axes] * patches * max(rung.width, least_width) ** 2

    def work(rung: Rung) -> float:
        if effort.minutes:
            devices = effort.devices if effort.device == "cuda" else 1  # CPU processes share their cores
            return 60 * effort.minutes * RATES[effort.device] * devices
        return (effort.steps or Recipe.steps) * (effort.batch_size or rung.batch_size) * cost(rung)

    ladder = LADDER if effort.minutes or effort.device == "cuda" else LADDER[:LARGEST_ON_A_CPU]
    rung, *others = (rung._replace(batch_size=rung.batch_size // BATCH_DIVISOR[axes]) for rung in ladder)
    for larger in others:
        if work(rung) < larger.steps * larger.batch_size * cost(larger) or pictures < larger.pictures:
            break
        rung = larger

    epochs = work(rung) / cost(rung) / pictures
    repetition = min(1, max(0, math.log(epochs / SAFE_EPOCHS, MOST_EPOCHS / SAFE_EPOCHS)))
    chosen = {"time": {"name": "logit_normal", "mean": 0.0, "std": 1.2}, "augment": round(MOST_AUGMENT * repetition, 2)}
    if effort.sized:
        return chosen
    network = {"size": rung.size, "width": max(rung.width, least_width), "blocks": rung.blocks}
    dropout = round(MOST_DROPOUT * repetition, 2)
    return chosen | {"architecture": network | {"dropout": dropout}, "blend": True, "batch_size": rung.batch_size}

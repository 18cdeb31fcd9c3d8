"""How a network is best trained and run."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Recipe:
    """These suit the networks for pictures. Another network may have a `recipe` of its own."""

    steps: int = 2500
    batch_size: int = 64
    optimizer: str = "muon"
    muon_lr: float = 5e-3
    adamw_lr: float = 2e-3
    weight_decay: float = 0.01
    teacher_nfe: int = 8  # per pair, when it is reflowed
    bfloat16: bool = True  # whether that makes it much faster
    dense: bool = False  # whether a weight is used once per example, and not at every position of a grid


def recipe_of(network: nn.Module) -> Recipe:
    recipes = (getattr(module, "recipe", None) for module in network.modules())
    return next((recipe for recipe in recipes if isinstance(recipe, Recipe)), Recipe())

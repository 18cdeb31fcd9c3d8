"""Another EMA length after training, as a weighted sum of a run's snapshots (after Karras et al., arXiv 2312.02696)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fmrun.errors import require
from fmrun.files import snapshots_in
from fmrun.model.checkpoint import Checkpoint, Profile

MOST_MISFIT = 0.5  # of the change from the trained length
RAW = 1e9  # the power at which the EMA is the weights themselves


def with_ema_length(checkpoint: Checkpoint, path: Path, length: float) -> Checkpoint:
    """`length` is a share of the run, which a profile of power p spans 1 / (p + 2) of."""
    require(0 < length <= 0.5, f"ema_length={length:g} must be a share of the run, above 0 and up to 0.5.")
    own = checkpoint.profile
    require(own, f"ema_length= needs a run that `fmrun train` kept snapshots of, and {path} isn't from one.")
    assert own
    earlier = (Checkpoint.load(file, trust=True) for step, file in snapshots_in(path.parent).items() if step < own.step)
    others = [(each.profile, each.weights) for each in earlier if each.profile and each.spec == checkpoint.spec]
    if checkpoint.training:
        others.append((Profile(own.step, RAW), checkpoint.training["weights"]))

    wanted = Profile(own.step, 1 / length - 2)
    shares, misfit = mixture(own, [profile for profile, _ in others], wanted)
    require(misfit <= MOST_MISFIT, f"{path.parent} has too few snapshots to make ema_length={length:g}.")
    averaged = checkpoint.spec.build_network(empty="_target_" not in checkpoint.spec.architecture)
    weights = dict(checkpoint.weights)
    for name, _ in averaged.named_parameters(remove_duplicate=False):  # buffers aren't averaged
        changes = (
            float(share) * (other[name] - weights[name]) for share, (_, other) in zip(shares, others, strict=True)
        )
        weights[name] = weights[name] + sum(changes, torch.zeros(()))
    return replace(Checkpoint.of(checkpoint.spec, weights), early=checkpoint.early)


def mixture(own: Profile, others: list[Profile], wanted: Profile) -> tuple[np.ndarray, float]:
    """The others' shares, with `own` taking the rest, and how much of the change from `own` they miss.

    Weights drift as a random walk, so two averages differ as their cumulative profiles do.
    """
    steps = np.linspace(1, own.step, min(own.step, 10_000))

    def change(profile: Profile) -> np.ndarray:
        return np.minimum(steps / profile.step, 1) ** (1 + profile.power) - (steps / own.step) ** (1 + own.power)

    basis, target = np.reshape([change(profile) for profile in others], (-1, len(steps))).T, change(wanted)
    shares = np.linalg.lstsq(basis, target, rcond=1e-3)[0]
    return shares, float(np.linalg.norm(basis @ shares - target) / max(1e-6, float(np.linalg.norm(target))))

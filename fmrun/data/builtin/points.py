"""Built-in point clouds. At scale 1 each is centred, with a variance of about 1 per coordinate."""

import math

import numpy as np

from fmrun.data.assembly import assemble
from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.errors import require

HELD_OUT = 10_000
MOST_VALUES = 10**8


def moons(size: int, scale: float, noise: float) -> Dataset:
    random, count = _generator(size)
    labels = random.randint(2, size=count)
    angle = random.uniform(0, np.pi, count)
    upper = np.stack([np.cos(angle) - 0.5, np.sin(angle) - 0.25], 1)
    x = upper * (1 - 2 * labels[:, None]) + _scatter(noise, random, count)
    return _cloud(x / 0.7, scale, labels, ("upper", "lower"))


def gaussians8(size: int, scale: float, noise: float) -> Dataset:
    random, count = _generator(size)
    labels = random.randint(8, size=count)
    angle = labels * np.pi / 4
    x = 1.4 * np.stack([np.cos(angle), np.sin(angle)], 1) + _scatter(noise, random, count)
    return _cloud(x, scale, labels, tuple(map(str, range(8))))


def checkerboard(size: int, scale: float) -> Dataset:
    random, count = _generator(size)
    column = random.randint(4, size=count)
    row = 2 * random.randint(2, size=count) + column % 2
    x = np.stack([column, row], 1) + random.rand(count, 2) - 2
    return _cloud(x * math.sqrt(3) / 2, scale)


def scurve(size: int, scale: float, noise: float) -> Dataset:
    random, count = _generator(size)
    angle = random.uniform(-1.5 * np.pi, 1.5 * np.pi, count)
    x = np.stack([np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)], 1) + _scatter(noise, random, count)
    return _cloud(x / 1.1, scale)


def gmm(size: int, scale: float, dimensions: int, components: int) -> Dataset:
    weights, means, deviations = mixture_parameters(dimensions, components, 1.0)
    random, count = _generator(size, dimensions)
    labels = random.choice(components, count, p=weights)
    x = means[labels] + deviations[labels, None] * random.randn(count, dimensions)
    return _cloud(x, scale, labels, tuple(map(str, range(components))))


def mixture_parameters(dimensions: int, components: int, scale: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights (k,), means (k, d) and standard deviations (k,) that `gmm` draws from."""
    _check_count("dimensions", dimensions, 4096)
    _check_count("components", components, 4096)
    random = np.random.RandomState(1)
    weights = random.uniform(1, 2, components)
    weights /= weights.sum()
    means = random.uniform(-1, 1, (components, dimensions))
    means -= weights @ means
    deviations = random.uniform(0.06, 0.14, components)
    spread = math.sqrt(weights @ (np.square(means).mean(1) + np.square(deviations)))
    return weights, means * scale / spread, deviations * scale / spread


def _scatter(noise: float, random: np.random.RandomState, count: int) -> np.ndarray:
    require(noise >= 0, f"noise={noise!r} can't be negative.")
    return noise * random.randn(count, 2)


def _check_count(name: str, value: int, most: int) -> None:
    require(
        isinstance(value, int) and 1 <= value <= most,
        f"{name}={value!r} must be a whole number from 1 to {most:,}.",
    )


def _generator(size: int, dimensions: int = 2) -> tuple[np.random.RandomState, int]:
    """A generator whose stream NumPy keeps frozen, and how many points to draw from it."""
    _check_count("size", size, MOST_VALUES // dimensions)
    return np.random.RandomState(0), size + HELD_OUT


def _cloud(x: np.ndarray, scale: float, labels: np.ndarray | None = None, classes: tuple[str, ...] = ()) -> Dataset:
    require(isinstance(scale, int | float) and 0 < scale < math.inf, f"scale={scale!r} must be a number above 0.")
    # The identity codec lets `scale` reach the model, and keeps closed forms true in model space.
    identity = Standardize(np.zeros(x.shape[1]), np.ones(x.shape[1]))
    test = np.arange(len(x) - HELD_OUT, len(x))
    return assemble((x * scale).astype(np.float32), test, labels, classes, codec=identity)

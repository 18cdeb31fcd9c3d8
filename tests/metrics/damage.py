"""Real data of each kind, and ways to spoil it. Every maker returns examples and the mode that each came from."""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

COLUMNS = ("age", "gain", "hours", "income", "member")


def mixture(dimensions, n, random):
    fixed = np.random.default_rng(dimensions)
    centres, mixing = 3 * fixed.normal(size=(4, dimensions)), fixed.normal(size=(dimensions, dimensions))
    if dimensions == 2:
        centres = np.array([[-4.0, -4.0], [0.0, -1.0], [4.0, 4.0], [-3.0, 3.0]])
    modes = random.integers(4, size=n)
    return centres[modes] + random.normal(size=(n, dimensions)) @ mixing / (2 * dimensions) ** 0.5, modes


def small_pictures(n, random):
    digits = load_digits()
    rows = random.permutation(len(digits.images))[:n]
    return (digits.images[rows, ..., None] * 255 / 16).round().astype(np.uint8), digits.target[rows] % 3


def mixed_table(n, random):
    """Whole numbers, a column that is mostly 0, a spike, a long tail and a flag."""
    modes = random.integers(3, size=n)
    age = (25 + 15 * modes + random.normal(0, 5, n)).round()
    gain = np.where(random.random(n) < 0.08, random.lognormal(8, 1, n).round(), 0)
    hours = np.where(random.random(n) < 0.5, 40, random.integers(5, 80, n))
    income = hours * age * random.lognormal(0, 0.2, n)
    return np.stack([age, gain, hours, income, random.random(n) < 0.2 + 0.3 * modes], 1), modes


def blurred(x, random):
    """Pictures lose their detail. Other examples are each averaged with another."""
    return gaussian_filter(x, (0, 0.8, 0.8, 0)) if x.ndim == 4 else 0.7 * x + 0.3 * random.permutation(x)


def damaged(x, modes, n, random):
    """n examples of each kind of damage, from at least 2n real ones."""
    real = x[:n].astype(np.float64)
    found = {
        "shrunk": real.mean(0) + 0.7 * (real - real.mean(0)),
        "blurred": blurred(real, random),
        "noised": real + 0.4 * real.std(0) * random.normal(size=real.shape),
        "a mode dropped": x[modes != 0][:n],
        "columns shuffled": random.permuted(real, axis=0),
    }
    if x.dtype == np.uint8:
        return {name: each.round().clip(0, 255).astype(np.uint8) for name, each in found.items()}
    return found

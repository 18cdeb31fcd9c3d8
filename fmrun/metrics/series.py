"""Scores of signals and clips that notice what distances between raw values miss: roughness and flicker."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fmrun.metrics.estimate import Estimate, subsampled
from fmrun.metrics.suites import ArraySuite, Scores
from fmrun.metrics.vectors import RobustScale

FAINTEST = 1e-3  # of the data's deviation. Fainter detail than this, 60 dB down, counts as none
MOST_BANDS, VALUES_AT_ONCE = 24, 2**22
NOTABLE_RATIO = 1.2


class SeriesSuite(ArraySuite):
    """Raw values of examples (channels, time, *space), at a deviation of about 1."""

    def __init__(self, training: Tensor, shape: tuple[int, ...]) -> None:
        super().__init__(training)
        self.shape = shape
        # Each is the size of the differences of this order along these axes.
        ratios: dict[str, tuple[int, tuple[int, ...]]] = {"roughness": (2, (2,))}
        if len(shape) > 2:
            ratios = {"flicker": (2, (2,)), "motion": (1, (2,)), "roughness": (2, (3, 4))}
        self.ratios = {
            name: (order, long_enough)
            for name, (order, axes) in ratios.items()
            if (long_enough := [axis for axis in axes if shape[axis - 1] > order])
        }
        self.texture_scale = RobustScale(self.texture(training))
        self.protocol |= {"faintest": FAINTEST, "bands": MOST_BANDS}

    def classifier_inputs(self, x: Tensor) -> Tensor:
        return torch.cat([self.scale(x), self.texture_scale(self.texture(x))], 1)

    def texture(self, x: Tensor) -> Tensor:
        """Each example's powers, in logarithms: trees can't find these among the raw values."""
        spectra, differences = self.powers(x)
        return torch.cat([spectra.mean(1), *(power[:, None] for power in differences.values())], 1).log().float()

    def powers(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """In each band (n, channels, bands), and in each kind of difference (n,)."""
        parts = x.unflatten(1, self.shape).split(max(1, VALUES_AT_ONCE // x.shape[1]))
        differences = {
            name: torch.cat([difference_power(part, *how) for part in parts]) for name, how in self.ratios.items()
        }
        return torch.cat([band_powers(part) for part in parts]), differences

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores:
        scores = super().compare(samples, real, seed)
        (spectra, differences), (real_spectra, real_differences) = self.powers(samples), self.powers(real)
        error = spectrum_error(spectra, real_spectra)
        scores.values["spectrum_error"] = subsampled(error, spectrum_error, spectra, real_spectra)
        ratios = {name: amplitude_ratio(differences[name], real_differences[name]) for name in self.ratios}
        scores.values |= ratios
        off = [f"{name} is {ratio:.3g} times real data's" for name, ratio in ratios.items() if is_notable(ratio)]
        if off:
            scores.findings.append(f"The samples' {', and '.join(off)}.")
        elif ratios:
            scores.findings.append(f"The samples don't differ clearly from real data in {', '.join(ratios)}.")
        return scores


def difference_power(x: Tensor, order: int, axes: list[int]) -> Tensor:
    """Each example's mean squared difference between neighbours, or with `order` 2 between those differences."""
    squares = [x.double().diff(order, axis).square().flatten(1).mean(1) for axis in axes]
    return torch.stack(squares).mean(0) + FAINTEST**2


def band_powers(x: Tensor) -> Tensor:
    """Hann periodograms of (n, channels, time, *space), in bands that widen with frequency. White noise gives 1."""
    length = x.shape[2]
    window = torch.hann_window(length + 2, periodic=False, dtype=torch.float64)[1:-1]
    series = x.double().reshape(*x.shape[:3], -1).mT
    power = torch.fft.rfft(series * window / window.norm()).abs().square().mean(2)
    edges = np.unique([0, *np.geomspace(1, power.shape[2], MOST_BANDS).round().astype(int)])
    return torch.stack([power[..., low:high].mean(2) for low, high in pairwise(edges)], 2) + FAINTEST**2


def spectrum_error(powers: Tensor, real: Tensor) -> float:
    """The log-spectral distance between mean spectra: their gap in dB, as a root mean square."""
    return float((10 * (powers.mean(0) / real.mean(0)).log10()).square().mean().sqrt())


def amplitude_ratio(powers: Tensor, real: Tensor) -> Estimate:
    ratio = math.sqrt(powers.mean() / real.mean())
    return Estimate.from_influence(ratio, *(ratio / 2 * each / each.mean() for each in (powers, real)))


def is_notable(ratio: Estimate) -> bool:
    return ratio.exceeds(Estimate(NOTABLE_RATIO)) or Estimate(1 / NOTABLE_RATIO).exceeds(ratio)

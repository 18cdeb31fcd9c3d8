"""Roughness, flicker and spectra, against closed forms and SciPy."""

import math

import pytest
import torch
from scipy.signal import periodogram

from fmrun.metrics.series import FAINTEST, SeriesSuite, band_powers

STEP = 0.2  # radians between neighbours


def waves(n=200):
    return 2**0.5 * torch.sin(STEP * torch.arange(64) + 2 * math.pi * torch.rand(n, 1))


def test_narrow_bands_are_scipys_periodogram():
    x = torch.randn(3, 2, 10).double()
    window = torch.hann_window(12, periodic=False)[1:-1].numpy()
    _, expected = periodogram(x.numpy(), window=window, detrend=False, return_onesided=False)
    assert band_powers(x).numpy() == pytest.approx(expected[..., :6] + FAINTEST**2, rel=1e-4)


def test_faint_noise_is_measured_and_moves_the_headline():
    real, clean, noise = waves(), waves(), 0.03
    suite, rough = SeriesSuite(waves(), (1, 64)), clean + noise * torch.randn_like(clean)
    good, bad = (suite.compare(x, real, 0) for x in (clean, rough))
    # A second difference multiplies a wave by 2 - 2 cos(step), and white noise's variance by 6.
    assert bad.values["roughness"] == pytest.approx((1 + 6 * noise**2 / (2 - 2 * math.cos(STEP)) ** 2) ** 0.5, rel=0.02)
    assert good.values["roughness"] == pytest.approx(1, abs=0.01)
    assert good.values["spectrum_error"] < 1 and bad.values["spectrum_error"] > 10
    assert "roughness is 2.1" in bad.findings[0] and "don't differ" in good.findings[0]
    assert good.values["c2st"] < 0.58 and bad.values["c2st"] > 0.9


def test_clips_of_real_frames_score_badly_out_of_order_or_frozen():
    def clips():
        place = torch.arange(6)[:, None, None] + torch.arange(5)[:, None] + torch.arange(5)
        return torch.sin(STEP * place + 2 * math.pi * torch.rand(100, 1, 1, 1))

    suite, real = SeriesSuite(clips().flatten(1), (1, 6, 5, 5)), clips().flatten(1)
    shuffled, frozen = (
        suite.compare(clips()[:, order].flatten(1), real, 0).values for order in ([3, 0, 4, 1, 5, 2], [2] * 6)
    )
    assert shuffled["flicker"] > 10 and frozen["motion"] < 0.01
    for scores in shuffled, frozen:
        assert scores["roughness"] == pytest.approx(1, abs=0.15) and scores["c2st"] > 0.8

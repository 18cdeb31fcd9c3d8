import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmrun.data.codecs import Pixels, Standardize, restore_codec
from fmrun.errors import UserError


def stored(codec):
    return restore_codec(json.loads(json.dumps(codec.state())))


def test_pixels_are_rounded_and_clamped_rather_than_wrapped():
    values = torch.tensor([-1.2, -1, 0, 1, 1.2]).reshape(1, 1, 1, 5)
    assert Pixels([127.5], [127.5]).decode(values).flatten().tolist() == [0, 0, 128, 255, 255]


@given(st.floats(0, 255), st.floats(0.5, 128), st.integers(1, 4))
def test_every_level_survives_a_round_trip(mean, scale, channels):
    codec = stored(Pixels([mean], [scale]))
    x = torch.arange(256, dtype=torch.uint8).reshape(1, 8, 32, 1).repeat(2, 1, 1, channels)
    encoded = codec.encode(x)
    assert encoded.shape == (2, channels, 8, 32) and encoded.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(codec.decode(encoded), x)


def test_fitted_pixels_are_centred_with_unit_variance():
    x = np.random.default_rng(0).integers(0, [50, 120, 256], (40, 4, 5, 3)).astype(np.uint8)
    codec = stored(Pixels.fit(x, np.arange(30)))
    encoded = codec.encode(torch.from_numpy(x[:30]))
    assert encoded.mean((0, 2, 3)).abs().max() < 1e-5
    assert encoded.square().mean() == pytest.approx(1, abs=1e-5)
    assert codec.log_jacobian == pytest.approx(-60 * np.log(np.sqrt(x[:30].var((0, 1, 2)).mean())))


@given(st.floats(-1e9, 1e9), st.floats(1e-2, 1e9))
def test_any_offset_and_scale_is_removed_and_restored(offset, scale):
    x = offset + scale * np.random.default_rng(0).normal(size=(50, 3))
    codec = stored(Standardize.fit(x, np.arange(50)))
    encoded = codec.encode(torch.from_numpy(x))
    assert encoded.dtype == torch.float32
    assert encoded.mean(0).abs().max() < 1e-4 and (encoded.std(0, correction=0) - 1).abs().max() < 1e-4
    assert np.abs(codec.decode(encoded).numpy() - x).max() < 1e-4 * scale


def test_a_constant_column_comes_back_exactly_and_has_no_density():
    x = np.stack([np.full(7, 0.1), np.arange(7)], 1)
    codec = Standardize.fit(x, np.arange(7), ["fixed", "free"])
    assert (codec.encode(torch.from_numpy(x))[:, 0] == 0).all()
    assert (codec.decode(torch.randn(9, 2))[:, 0] == 0.1).all()
    with pytest.raises(UserError, match="fixed"):
        _ = codec.log_jacobian


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 2)])
def test_log_jacobian_matches_autograd(shape):
    x = 5 * np.random.default_rng(0).normal(size=(20, *shape))
    codec = stored(Standardize.fit(x, np.arange(20)))
    with torch.inference_mode():
        codec.encode(torch.from_numpy(x))
    jacobian = torch.autograd.functional.jacobian(codec.encode, torch.from_numpy(x[:1]))
    assert codec.log_jacobian == pytest.approx(jacobian.reshape(x[0].size, -1).slogdet()[1].item(), rel=1e-5)

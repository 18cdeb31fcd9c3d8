import numpy as np
import pytest
from PIL import Image

import fmrun as library
from tests.commands import read_json, samples


@pytest.mark.parametrize("solver", ["auto", "sde"])
def test_sample_i_depends_on_the_seed_and_i_alone(fmrun, trained, solver):
    words = ["sample", f"ckpt={trained}", f"solver={solver}", "nfe=6"]
    many = samples(fmrun(*words, "n=21", "batch_size=4"))
    assert (many.shape, many.dtype) == ((21, 2), np.float32)
    np.testing.assert_allclose(samples(fmrun(*words, "n=7")), many[:7], atol=1e-5)
    np.testing.assert_allclose(library.load(trained).sample(7, 6, solver=solver), many[:7], atol=1e-5)
    assert not np.allclose(library.load(trained).sample(7, 6, solver=solver, seed=1), many[:7], atol=0.01)


def test_inverting_and_sampling_again_returns_the_data(fmrun, trained):
    data = library.load(trained).data.x[:20]
    np.save("data.npy", data)
    noise = fmrun("sample", f"ckpt={trained}", "start=data.npy", "invert=true", "solver=dopri5")
    assert np.abs(samples(noise) - data).mean() > 0.1
    assert read_json(noise / "sample.json")["nfe"] > 10
    again = fmrun("sample", f"ckpt={trained}", f"start={noise}", "solver=rk4", "nfe=128")
    np.testing.assert_allclose(samples(again), data, atol=0.01)


def test_a_shift_is_applied_once_and_trajectories_are_saved(fmrun, trained):
    out = fmrun("sample", f"ckpt={trained}", "solver=euler", "nfe=4", "shift=3", "n=9", "trajectory=true")
    saved = np.load(out / "trajectory.npz")
    assert 1 - saved["t"] == pytest.approx([1, 0.9, 0.75, 0.5, 0])
    np.testing.assert_allclose(saved["x"][-1], samples(out))
    assert Image.open(out / "trajectory.gif").n_frames == 5


def test_transport_between_datasets(fmrun):
    random = np.random.default_rng(0)
    np.save("source.npy", random.uniform(100, 200, (5000, 1)))
    np.save("data.npy", random.normal(-5, 1, (5000, 1)))
    ends = ["source=array", "source.path=source.npy", "dataset=array", "dataset.path=data.npy"]
    out = fmrun("train", *ends, "coupling=ot", "steps=300", "batch_size=128")
    np.save("mine.npy", np.array([[115.87], [150], [184.13]]))
    assert samples(fmrun("sample", f"ckpt={out}", "start=mine.npy"))[:, 0] == pytest.approx([-6, -5, -4], abs=0.15)

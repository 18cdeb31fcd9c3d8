import io
from urllib.error import URLError

import numpy as np
import pytest
import torch
from PIL import Image

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError
from fmrun.metrics import inception
from fmrun.metrics.extractor import sha256
from tests.scoring import extractor_for


def dataset(x, codec=None):
    return Dataset(x, np.arange(len(x)), np.arange(0), codec, "test")


def pictures(side=32, channels=3):
    return dataset(np.random.default_rng(0).integers(256, size=(3, side, side, channels), dtype=np.uint8))


def features(extractor, data):
    return extractor(torch.from_numpy(data.x))


@pytest.fixture(autouse=True)
def no_inception_download(monkeypatch):
    def refuse(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(inception, "urlopen", refuse)


def test_small_pictures_are_scaled_to_the_unit_interval():
    data = pictures(side=8, channels=1)
    assert np.allclose(features(extractor_for("auto", data), data), data.x.reshape(3, 64) / 255)


@pytest.mark.parametrize(
    ("scale", "columns", "standardised"),
    [([2, 3], (), False), ([2, 3], ("a", "b"), True), ([1, 900], (), True)],
)
def test_points_keep_their_units_and_columns_lose_theirs(scale, columns, standardised):
    unit = torch.randn(200, 2)
    data = dataset((unit * torch.tensor(scale)).numpy(), Standardize((0.0, 0.0), tuple(scale), columns))
    extractor = extractor_for("auto", data)
    expected = (unit - unit.quantile(0.5, dim=0)) / unit.std(0, correction=0) if standardised else data.x
    assert np.allclose(features(extractor, data), expected, atol=1e-5)
    assert ("standardised" in extractor.protocol["units"]) == standardised


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clip", {}, "'clip'.*dinov2-small"),
        ("auto", {}, "no route.*features=dinov2-small.*features=dinov2-large.*weights=FILE"),
        ("inception", {"weights": "missing.pth"}, "missing.pth"),
        ("inception", {"weights": __file__}, "does not hold"),
        ("inception", {"resolution": 112}, "resolution=112"),
        ("raw", {"weights": "w.pth"}, "w.pth"),
        ("dinov2-small", {"resolution": 100}, "resolution=100"),
        ("dinov2-small", {"resolution": 14000}, "resolution=14000"),
        ("dinov2-small", {"weights": "missing"}, "'missing'.*model.safetensors"),
    ],
)
def test_mistakes_are_quoted(name, options, message):
    with pytest.raises(UserError, match=message):
        extractor_for(name, pictures(), **options)


def test_networks_refuse_what_is_not_a_picture():
    with pytest.raises(UserError, match="features=raw"):
        extractor_for("inception", dataset(np.zeros((5, 2)), Standardize(0, 1)))


def test_a_corrupt_download_is_not_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path))
    monkeypatch.setattr(inception, "urlopen", lambda *_, **__: io.BytesIO(b"<html>Sign in</html>"))
    with pytest.raises(UserError, match="checksum"):
        extractor_for("inception", pictures())
    assert not list(tmp_path.rglob("*.pth"))


def test_weights_that_are_more_than_tensors_are_refused(tmp_path):
    torch.save({"path": tmp_path}, tmp_path / "object.pth")
    with pytest.raises(UserError) as caught:
        extractor_for("inception", pictures(), weights=str(tmp_path / "object.pth"))
    assert "Weights only" in str(caught.value.__cause__)


def test_inception_is_torch_fidelitys_and_leaves_the_global_generator_alone(seeded_inception):
    network, path = seeded_inception
    data, state = pictures(channels=1), torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16):
        found = features(extractor_for("auto", data, weights=str(path)), data)
    (expected,) = network(torch.from_numpy(data.x).permute(0, 3, 1, 2).repeat(1, 3, 1, 1))
    assert torch.allclose(found, expected, rtol=1e-3, atol=1e-4)
    assert torch.equal(state, torch.get_rng_state())


def test_inception_ignores_the_batch_even_if_torch_fidelity_leaves_it_training(seeded_inception, monkeypatch):
    built = inception._network
    monkeypatch.setattr(inception, "_network", lambda path: built(path).train())
    data = pictures()
    extractor = extractor_for("inception", data, weights=str(seeded_inception[1]))
    alone = extractor(torch.from_numpy(data.x[:1]))
    assert torch.allclose(alone, features(extractor, data)[:1], rtol=1e-3, atol=1e-4)


def test_the_reference_weights_are_known_by_content_and_not_by_name(seeded_inception, monkeypatch):
    _, path = seeded_inception
    assert path.stem.endswith(inception.REFERENCE_SHA256_PREFIX)
    assert extractor_for("inception", pictures(), weights=str(path)).name == "inception_custom"
    monkeypatch.setattr(inception, "REFERENCE_SHA256_PREFIX", sha256(path)[:8])
    assert extractor_for("inception", pictures(), weights=str(path)).name == "inception"


def assert_matches_the_reference(model, weights, side):
    """transformers' layers, with positions resized as in DINOv2's own code, which dgm-eval runs."""
    data, positions = pictures(), model.embeddings.position_embeddings
    trained = int(positions.shape[1] ** 0.5)
    grid = positions[:, 1:].reshape(1, trained, trained, -1).permute(0, 3, 1, 2)
    grid = torch.nn.functional.interpolate(grid, scale_factor=(side // 14 + 0.1) / trained, mode="bicubic")
    model.embeddings.interpolate_pos_encoding = lambda *_: torch.cat([positions[:, :1], grid.flatten(2).mT], 1)
    resized = np.stack([Image.fromarray(x).resize((side, side), Image.Resampling.BICUBIC) for x in data.x])
    pixels = (resized / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = model.eval()(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).pooler_output
    extractor = extractor_for("dinov2-small", data, weights=weights, resolution=side)
    found = features(extractor, data)
    assert (found - expected).norm() < 0.01 * (expected - expected.mean(0)).norm()
    assert torch.allclose(extractor(torch.from_numpy(data.x[1:2])), found[1:2], atol=1e-3)


@pytest.mark.parametrize(("side", "cpu"), [(28, "AVX2"), (56, "AVX512"), (112, "AVX2")])
def test_dinov2_matches_its_reference_and_pillow(tmp_path, monkeypatch, side, cpu):
    from transformers import Dinov2Config, Dinov2Model

    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: cpu)
    model = Dinov2Model(Dinov2Config(hidden_size=384, num_hidden_layers=2, num_attention_heads=6))
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    model.save_pretrained(tmp_path)
    assert_matches_the_reference(model, str(tmp_path), side)
    with pytest.raises(UserError, match="facebook/dinov2-large"):
        extractor_for("dinov2-large", pictures(), weights=str(tmp_path))


@pytest.mark.hub
def test_the_published_dinov2_matches_its_reference():
    from transformers import Dinov2Model

    assert_matches_the_reference(Dinov2Model.from_pretrained("facebook/dinov2-small"), None, side=224)

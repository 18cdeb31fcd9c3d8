import pickle
import tarfile
import threading
from functools import partial
from hashlib import md5
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import yaml

from fmrun.data.builtin import points, public
from fmrun.errors import UserError
from fmrun.options import build
from tests.public import LABELS, PICTURES, write_cifar_files, write_idx_files

CONF = Path(__file__).parents[2] / "conf/source"


@pytest.mark.parametrize("name", ["moons", "gaussians8", "checkerboard", "scurve"])
def test_clouds_are_centred_and_follow_their_scale(name):
    def cloud(size, scale):
        return build("dataset", yaml.safe_load((CONF / f"{name}.yaml").read_text()) | {"size": size, "scale": scale})

    data = cloud(5000, 3.0)
    assert (len(data.train), len(data.test)) == (5000, 10_000)
    assert np.abs(data.x.mean(0)).max() < 0.1 and data.x.var() == pytest.approx(9, rel=0.05)
    assert data.fingerprint == cloud(5000, 3.0).fingerprint != cloud(5000, 1.0).fingerprint


def test_the_mixture_is_drawn_from_its_parameters():
    data = points.gmm(30_000, 2.0, 3, 4)
    for label, (weight, mean, deviation) in enumerate(zip(*points.mixture_parameters(3, 4, 2.0), strict=True)):
        noise = (data.x[data.labels == label] - mean) / deviation
        assert len(noise) / len(data.x) == pytest.approx(weight, abs=0.01)
        assert np.abs(noise.mean(0)).max() < 0.05 and np.abs(np.cov(noise.T) - np.eye(3)).max() < 0.05


def test_digits_are_scikit_learns():
    from sklearn.datasets import load_digits

    data, truth = public.digits(), load_digits()
    assert np.abs(data.x[..., 0] / 255 * 16 - truth.images).max() < 0.04
    assert np.array_equal(data.labels, truth.target)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files_are_read_in_place_and_damage_is_named(tmp_path, suffix):
    write_idx_files(tmp_path, suffix)
    data = public.fashion_mnist(str(tmp_path))
    assert np.array_equal(data.x, PICTURES[..., :1]) and np.array_equal(data.labels, LABELS)
    assert data.test.tolist() == [9, 10, 11] and len(list(tmp_path.iterdir())) == 4
    path = tmp_path / f"t10k-images-idx3-ubyte{suffix}"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"t10k-images.*damaged"):
        public.fashion_mnist(str(tmp_path))


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """MNIST's list of mirrors, holding only a local server with a dozen pictures."""
    from torchvision.datasets import MNIST

    write_idx_files(tmp_path, ".gz")
    files = [(path.name, md5(path.read_bytes()).hexdigest()) for path in tmp_path.iterdir()]
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(MNIST, "resources", files)
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        yield MNIST.mirrors
        server.shutdown()


def test_a_download_happens_once(mirrors):
    (mirror,) = mirrors
    mirrors[:] = [f"{mirror}absent/"]
    with pytest.raises(UserError, match=r"dataset\.path"):
        public.mnist()
    mirrors[:] = [mirror]
    assert np.array_equal(public.mnist().x, PICTURES[..., :1])
    mirrors.clear()
    assert np.array_equal(public.mnist().labels, LABELS)


@pytest.mark.parametrize("damaged", ["*.npz", "*images*", "*"])
def test_a_damaged_download_is_made_whole(tmp_path, mirrors, damaged):
    public.mnist()
    for path in filter(Path.is_file, (tmp_path / "cache").rglob(damaged)):
        path.write_bytes(path.read_bytes()[:-9])
    if damaged == "*.npz":  # the archives are intact, so no connection is needed
        mirrors[0] += "absent/"
    assert np.array_equal(public.mnist().x, PICTURES[..., :1])
    assert not list((tmp_path / "cache").rglob(".partial*"))


def test_cifar_is_read_packed_or_not_and_runs_no_code(tmp_path):
    folder = write_cifar_files(tmp_path)
    with tarfile.open(tmp_path / "cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    for path in (tmp_path, folder, tmp_path / "cifar-10-python.tar.gz"):
        data = public.cifar10(str(path))
        assert np.array_equal(data.x, PICTURES) and data.test.tolist() == [10, 11]
    (folder / "test_batch").write_bytes(pickle.dumps(print))
    with pytest.raises(UserError, match=r"builtins\.print"):
        public.cifar10(str(folder))

import gc
import os
from functools import partial

import pytest
import torch
from hydra.core.config_store import ConfigStore
from hypothesis import settings
from PIL import Image

from fmrun.model.preview import preview
from fmrun.settings import COMMANDS

if not os.environ.get("FMRUN_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # exact comparisons and two-process tests are about the CPU

pytest_plugins = ["tests.commands", "tests.pretrained", "tests.released", "tests.stand_in"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Tests never touch the user's cache, and each worker keeps to one core."""
    os.environ["FMRUN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    gc.set_threshold(30_000)  # as the command does
    yield
    gc.unfreeze()  # or Triton reports its objects as leaks


@pytest.fixture(scope="module", autouse=True)
def imports_are_not_garbage():
    """Or each job of a sweep would search a million imported objects for it."""
    gc.freeze()


@pytest.fixture(autouse=True)
def blank_plots(request, monkeypatch):
    """They take a third of a tiny run. The plots' own tests and the manual's still draw them."""
    if "test_docs" not in request.node.nodeid:
        for name in "points.draw_points", "points.draw_table", "table.draw_table":
            monkeypatch.setattr(f"fmrun.modalities.{name}", lambda path, *_, **__: Image.new("L", (9, 9)).save(path))


@pytest.fixture(autouse=True)
def no_snapshot_pictures(request, monkeypatch):
    """Likewise the pictures of snapshots."""
    if "test_steering" not in request.node.nodeid:
        monkeypatch.setattr("fmrun.commands.train.preview_snapshot", lambda model, path: None)


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Likewise a report's figures."""
    if "report/" not in request.node.nodeid:
        monkeypatch.setattr("fmrun.report.figures.render", lambda figure, *extensions: [b""] * len(extensions))


@pytest.fixture(autouse=True)
def small_previews(monkeypatch):
    monkeypatch.setattr("fmrun.model.preview.MOST_MULTIPLY_ADDS", {"cpu": 2e7, "cuda": 2e7})
    monkeypatch.setattr("fmrun.commands.train.preview", partial(preview, nfe=2))


@pytest.fixture(autouse=True)
def no_stale_configs():
    """Hydra copies all that were ever stored, for each command."""
    yield
    repository = ConfigStore.instance().repo
    for name in [name for name in repository if name.removesuffix(".yaml") in (*COMMANDS, "resumed")]:
        del repository[name]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)

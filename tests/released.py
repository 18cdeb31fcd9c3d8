"""What fmrun 0.1.0 wrote, for every kind of stage. Never regenerate these: they stand for users' own runs."""

import shutil
from pathlib import Path

import pytest
import torch

STORED = Path(__file__).parent / "model/stored"
MADE_IN = "/format1"


def relocated(value, folder):
    if isinstance(value, dict):
        return {key: relocated(item, folder) for key, item in value.items()}
    return value.replace(MADE_IN, str(folder)) if isinstance(value, str) else value


@pytest.fixture
def format1(tmp_path):
    """A copy of the runs and their data, as if they had been made where the copy is."""
    folder = shutil.copytree(STORED / "format1", tmp_path / "format1")
    for path in [*folder.rglob("*.json"), *folder.rglob("*.yaml")]:
        path.write_text(path.read_text().replace(MADE_IN, str(folder)))
    for path in folder.rglob("*.ckpt"):
        checkpoint = torch.load(path, weights_only=True)
        torch.save(checkpoint | {"spec": relocated(checkpoint["spec"], folder)}, path)
    return folder

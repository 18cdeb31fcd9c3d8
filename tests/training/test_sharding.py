import shutil

import pytest
import torch
import yaml

from fmrun.cli.main import run
from fmrun.training.curves import read_rows
from tests.commands import assert_same_state, stored

WORDS = ["dataset=digits", "condition=class", "coupling=ot", "batch_size=12", "precision=float32", "steps=6"]


@pytest.mark.parametrize(
    "network", ["architecture=unet architecture.width=40", "architecture=mmdit architecture.depth=2 micro_batch=3"]
)
@pytest.mark.slow
def test_a_sharded_run_ends_where_a_plain_one_does(fmrun, network):
    """On three ranks, which divide few weights evenly."""
    words = ["train", *WORDS, *network.split(), "lr=0.001"]
    plain, sharded = fmrun(*words), fmrun(*words, "devices=3", "shard=true")
    assert_same_state(plain, sharded, tolerance=2e-4)
    torch.testing.assert_close(stored(plain)["early"], stored(sharded)["early"], atol=2e-4, rtol=0)
    losses = [float(read_rows(out / "metrics.csv")[-1]["val_loss"]) for out in (plain, sharded)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.slow
def test_a_sharded_run_resumes_on_any_number_of_devices(fmrun, tmp_path):
    scores = ["eval_every=5", "eval.n=20", "eval.nfe=1"]
    out = fmrun("train", *WORDS, *scores, "lr=0.001", "devices=2", "shard=true")
    copies = {devices: shutil.copytree(out, tmp_path / f"on{devices}") for devices in (1, 3)}
    for devices, copy in copies.items():
        assert run(["train", f"resume={copy}", "steps=9", f"devices={devices}"]) == 0
    assert yaml.safe_load((copies[3] / "config.yaml").read_text())["shard"]
    assert_same_state(*copies.values(), tolerance=2e-4)

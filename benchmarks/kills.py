"""Kill a run at random moments, resume it each time, and compare its end with an undisturbed run's.

python -m benchmarks.kills DEVICES KILLS
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.harness import FMRUN, execute

STEPS_PER_KILL = 30


def state(run):
    stored = torch.load(run / "checkpoints/last.ckpt")
    return stored["ema"], stored["training"]["weights"], [each["state"] for each in stored["training"]["optimizers"]]


def kill_while_training(command, curve):
    """Checkpoints come every third step, so many kills land in the middle of one."""
    before = curve.stat().st_mtime_ns if curve.exists() else None
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
    while not curve.exists() or curve.stat().st_mtime_ns == before:
        assert process.poll() is None, "The run ended before it could be killed."
        time.sleep(0.005)
    time.sleep(random.uniform(0.02, 0.2))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def main(devices, kills):
    random.seed(0)
    words = [
        "train",
        "dataset=gaussians8",
        "condition=class",
        "coupling=ot",
        "coupling.batch_size=128",
        "batch_size=64",
    ]
    words += ["architecture.dropout=0.1", "optimizer=muon", "checkpoint_every=3", f"devices={devices}"]
    words += [f"steps={STEPS_PER_KILL * kills}"]
    with tempfile.TemporaryDirectory() as folder:
        whole, killed = Path(folder, "whole"), Path(folder, "killed")
        execute([*FMRUN, *words, f"out={whole}"])
        command, steps = [*FMRUN, *words, f"out={killed}"], []
        for _ in range(kills):
            kill_while_training(command, killed / "metrics.csv")
            command = [*FMRUN, "train", f"resume={killed}"]
            steps += [torch.load(path)["training"]["step"] for path in killed.glob("checkpoints/last.ckpt")]
        execute(command)
        torch.testing.assert_close(state(killed), state(whole), atol=0, rtol=0)
    print(f"devices={devices}: equal bit for bit after {kills} kills, resumed from steps {steps}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

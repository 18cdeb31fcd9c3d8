"""Training speed through `fmrun train`, beside the peers' loops. Arguments choose rows, as in `small cifar`."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import fmrun
from benchmarks.harness import FMRUN, PEER_ENVIRONMENT, execute, header, in_turns, row, spread
from fmrun.hardware import default_device, native_bfloat16
from fmrun.runs.folder import read_config
from fmrun.training.curves import read_rows

DEVICE = default_device()
GPU, REDUCED = DEVICE.type == "cuda", native_bfloat16(DEVICE)
LARGE = 128 if GPU else 32
# The peer's batch size and steps, the pictures' shape, and fmrun's settings.
ROWS = {
    "small": ("Defaults beside TorchCFM's MNIST recipe", 128, 8, (28, 28, 1), []),
    "cifar": ("35.7M U-Net, compiled, beside TorchCFM's", LARGE, 5, (32, 32, 3), ["architecture.size=cifar"]),
    "dit": (
        "DiT-S/4, compiled, beside diffusers'",
        LARGE,
        6,
        (32, 32, 3),
        ["architecture=dit", "architecture.size=S", "architecture.patch=4"],
    ),
}


def matrix_rate(dtype):
    """FLOP/s of a large product."""
    side = 8192 if GPU else 2048
    x = torch.randn(side, side, device=DEVICE, dtype=dtype)
    (seconds,) = in_turns(5, lambda: (x @ x)[0, 0].item())
    return 2 * side**3 / min(seconds)


def ours(shape, steps, settings):
    """Images/s of each stretch of steps after the first, peak memory, and FLOP per image."""
    every = 10 if GPU else 1
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", np.random.default_rng(0).integers(0, 256, (4096, *shape), np.uint8))
        words = [
            "dataset=array",
            f"dataset.path={folder}/x.npy",
            "architecture=unet" * ("architecture=dit" not in settings),
        ]
        words += [*settings, "coupling=ot", f"steps={steps * every}", f"log_every={every}"]
        finished = execute([*FMRUN, "train", *filter(None, words), f"out={folder}/run"])
        rows = read_rows(Path(folder, "run/metrics.csv"))[1:]
        batch = read_config(Path(folder, "run"))["batch_size"]
        model = fmrun.load(f"{folder}/run", "cpu")
    with FlopCounterMode(display=False) as counter:
        model.network(torch.zeros(1, *model.spec.shape), torch.zeros(1), {})

    rates = batch * every / np.diff([float(line["seconds"]) for line in rows])
    return list(rates), finished.megabytes, 3 * counter.get_total_flops()


def peer_steps(name, shape, batch, steps, precision):
    """The seconds of each step after the first two, and peak memory."""
    arguments = [name, [shape[2], *shape[:2]], batch, steps * (4 if GPU else 1), precision]
    finished = execute([sys.executable, "-m", "benchmarks.peers", json.dumps(arguments)], PEER_ENVIRONMENT)
    return np.diff([float(line) for line in finished.output.split()])[1:], finished.megabytes


def large_dit(ceiling):
    rates, memory, flop = ours(
        (32, 32, 3), 6, ["architecture=dit", "architecture.size=B", "batch_size=256", "compile=true"]
    )
    row("DiT-B/2", spread(rates), "", "", "", f"{median(rates) * flop / ceiling:.0%}", f"{memory:.0f}")


def compare(name, precision, ceiling):
    title, batch, steps, shape, settings = ROWS[name]
    # Rows with settings of their own do the peer's work, so they take its batch size and its optimiser.
    # They are compiled, as any run of such a network that is long enough to be of use is by default.
    settings = settings and [*settings, f"batch_size={batch}", "optimizer=adamw", "compile=true"]
    rates, memory, flop = ours(shape, steps if settings else 5 * steps, [*settings, f"precision={precision}"])
    seconds, their_memory = peer_steps(name, shape, batch, steps, "float32")
    theirs, autocast = batch / seconds, ""
    if precision == "bfloat16":
        autocast = median(rates) * median(peer_steps(name, shape, batch, steps, "bfloat16")[0]) / batch
    ratio, share = median(rates) / median(theirs), f"{median(rates) * flop / ceiling:.0%}"
    row(title, spread(rates), spread(theirs), ratio, autocast, share, f"{memory:.0f}, {their_memory:.0f}")


def main(names):
    for precision in [*["bfloat16"] * REDUCED, "float32"]:
        ceiling = matrix_rate(getattr(torch, precision))
        print(f"\nMatrix product on {DEVICE.type} in {precision}: {ceiling / 1e9:.0f} GFLOP/s")
        columns = "fmrun, images/s", "Peer in float32", "Ratio", "With the peer under autocast", "Share of the ceiling"
        header(f"Training in {precision}", *columns, "Peak MB, fmrun and peer")
        for name in names:
            if name in ROWS and (precision == "bfloat16" or not (GPU and REDUCED)):
                compare(name, precision, ceiling)
            elif name == "dit-b" and (precision == "bfloat16" or not REDUCED):
                large_dit(ceiling)


if __name__ == "__main__":
    main(sys.argv[1:] or ROWS)

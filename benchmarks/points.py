"""Time to a given W2 in 2-D with exact OT, beside TorchCFM's loop. Start-up is left out on both sides.

The bar is the worst W2 of the peer's seeds after 4,000 steps. Each side's time is that of its first budget
to meet it.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch

import fmrun
from benchmarks import peers, rival
from benchmarks.harness import header, row, spread
from fmrun.cli.main import run
from fmrun.flow import ExactTransport
from fmrun.flow.noise import standard_normal
from fmrun.hardware import keep_freed_memory
from fmrun.training.curves import read_rows

SEEDS = range(3)
BUDGETS = [round(4000 / 2 ** (k / 2)) for k in range(10, -1, -1)]
BATCH_SIZE, SAMPLES, NFE = 256, 4000, 32


def distance(x, real):
    """Exact over all the points: in blocks, the noise of sampling would hide what is left of the error."""
    return float((ExactTransport()(x, real, {}) - real).square().sum(1).mean().sqrt())


def batches(x):
    while True:
        yield x[torch.randint(len(x), (BATCH_SIZE,))]


def theirs(data, seed):
    """(seconds, samples) at each budget. With a constant rate, one run serves them all."""
    torch.manual_seed(seed)
    pairs = ((torch.randn_like(x1), x1) for x1 in batches(torch.from_numpy(data.x[data.train])))
    loop, seconds, noise = peers.train(peers.Perceptron(), pairs), 0, standard_normal(0, range(SAMPLES), (2,))
    for step in range(1, BUDGETS[-1] + 1):
        started = time.perf_counter()
        average = next(loop)
        seconds += time.perf_counter() - started
        if step in BUDGETS:
            yield seconds, peers.midpoint_states(average, noise, NFE // 2)[-1]


def ours(name, seed):
    for steps in BUDGETS:
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
            run(["train", f"dataset={name}", "coupling=ot", f"steps={steps}", f"seed={seed}", f"out={out}"])
            seconds = float(read_rows(Path(out, "metrics.csv"))[-1]["seconds"])
            samples = fmrun.load(out).sample(SAMPLES, NFE, solver="midpoint")
        yield seconds, torch.from_numpy(samples)


def main():
    keep_freed_memory()
    next(theirs(rival.read("moons"), 0))  # the first optimiser imports a compiler
    header("Time to a given W2", "W2", "Of real data", "fmrun, s", "TorchCFM, s", "Ratio")
    for name in sys.argv[1:] or ("moons", "gaussians8"):
        data = rival.read(name)
        real, others = (torch.from_numpy(data.x[rows[:SAMPLES]]) for rows in (data.test, data.train))
        curves = [[(seconds, distance(x, real)) for seconds, x in theirs(data, seed)] for seed in SEEDS]
        bar = max(curve[-1][1] for curve in curves)
        slow = [next(seconds for seconds, found in curve if found <= bar) for curve in curves]
        fast = [next((s for s, x in ours(name, seed) if distance(x, real) <= bar), np.inf) for seed in SEEDS]
        row(name, bar, distance(others, real), spread(fast), spread(slow), median(slow) / median(fast))


if __name__ == "__main__":
    main()

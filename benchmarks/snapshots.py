"""Predicting a snapshot that was left out, beside TorchCFM's recipe for single cells and the two neighbours.

python -m benchmarks.snapshots [POPULATION...]
Each population is simulated afresh for each of five times, so no row is followed. The middle time is left out.
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import ot
import pandas as pd
import torch
from scipy.spatial.distance import cdist
from torchcfm.conditional_flow_matching import ExactOptimalTransportConditionalFlowMatcher
from torchcfm.models import MLP

import fmrun
from benchmarks.harness import FMRUN, execute, header, row
from benchmarks.peers import midpoint_states, train

TIMES, LEFT_OUT, ROWS = (0, 1, 2, 3, 4), 2, 1500
PEER_STEPS, PEER_BATCH = 4000, 128  # examples of each interval


def simulated(drift, start, noise):
    def snapshot(random, time):
        x = start(random)
        for _ in range(100 * time):
            x = x + drift(*x.T).T / 100 + noise * random.normal(size=x.shape) / 10
        return x

    return snapshot


def branching(a, b, c, d, e):
    """Cells mature along a, part two ways along b, and switch genes on and off as they go."""
    return np.array([1 + 0 * a, b * (a - 1) - b**3, 2 * np.exp(-((a - 1.5) ** 2)) - c, b**2 - d, c * b - e])


POPULATIONS = {
    "predators": simulated(
        lambda a, b: 0.8 * np.array([a * (1 - b), b * (a - 1)]), lambda r: r.normal([2, 0.6], 0.15, (ROWS, 2)), 0.03
    ),
    "branching": simulated(branching, lambda r: r.normal(0, 0.2, (ROWS, 5)), 0.2),
    "drifting": simulated(lambda a, b: np.array([1 + 0 * a, 0.2 * b]), lambda r: r.normal(0, 0.3, (ROWS, 2)), 0.2),
}


class Peer(MLP):
    def forward(self, t, x):
        return super().forward(torch.cat([x, t.expand(len(x))[:, None]], 1))


class ByInterval:
    """OT between successive snapshots, with straight lines. The one that spans the gap moves at half the speed."""

    matcher = ExactOptimalTransportConditionalFlowMatcher(sigma=0.1)

    def sample_location_and_conditional_flow(self, clouds, times):
        parts = []
        for x0, x1, start, end in zip(clouds, clouds[1:], times, times[1:], strict=False):
            t, x, velocity = self.matcher.sample_location_and_conditional_flow(x0, x1)
            parts.append((start + (end - start) * t, x, velocity / (end - start)))
        return map(torch.cat, zip(*parts, strict=True))


def by_peer(seen):
    torch.manual_seed(0)
    np.random.seed(0)
    every = np.concatenate(list(seen.values()))
    mean, scale = every.mean(0), every.std(0)
    clouds = [torch.tensor((x - mean) / scale).float() for x in seen.values()]
    batches = iter(lambda: ([x[torch.randint(ROWS, (PEER_BATCH,))] for x in clouds], list(seen)), None)
    *_, network = islice(train(Peer(dim=len(mean), time_varying=True), batches, ByInterval()), PEER_STEPS)
    states = midpoint_states(lambda t, x: network(LEFT_OUT - 1 + t, x), clouds[LEFT_OUT - 1], 32)
    return states[-1].numpy() * scale + mean


def by_fmrun(seen):
    table = pd.concat(pd.DataFrame(x).add_prefix("x").assign(time=time) for time, x in seen.items())
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "rows.csv", index=False)
        execute([*FMRUN, "train", "dataset=table", f"dataset.path={path}", "condition=snapshots", f"out={folder}/run"])
        return fmrun.load(f"{folder}/run").sample(given=table[table["time"] == LEFT_OUT - 1], at=LEFT_OUT)[:, :-1]


def distances(x, y):
    """The earth mover's and the energy distance."""
    costs = cdist(x, y)
    return float(ot.emd2([], [], costs, numItermax=10**7)), 2 * costs.mean() - cdist(x, x).mean() - cdist(y, y).mean()


def main(*names):
    header("Population", "Prediction", "W1", "Energy distance", "Seconds")
    for name in names or POPULATIONS:
        random = np.random.default_rng(0)
        seen = {time: POPULATIONS[name](random, time) for time in TIMES}
        truth = seen.pop(LEFT_OUT)
        ways = {
            "fmrun": by_fmrun,
            "TorchCFM": by_peer,
            "The snapshot before": lambda seen: seen[LEFT_OUT - 1],
            "The snapshot after": lambda seen: seen[LEFT_OUT + 1],
            "A second true one": lambda seen: POPULATIONS[name](random, LEFT_OUT),  # noqa: B023
        }
        for way, predict in ways.items():
            started = time.perf_counter()
            x, seconds = predict(seen), time.perf_counter() - started
            row(name, way, *distances(x, truth), round(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

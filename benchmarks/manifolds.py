"""Likelihoods on the sphere, in nats per unit area.

python -m benchmarks.manifolds mixture
python -m benchmarks.manifolds events quakes.csv --splits 0 1 2 --peer 0

`mixture` compares with a von Mises-Fisher mixture's closed form. `events` takes a file of latitudes and longitudes,
of which each split tests on a random tenth, as Chen and Lipman do (arXiv 2302.03660). So a place that is listed twice
may be on both sides.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import logsumexp, softmax
from scipy.stats import sem, vonmises_fisher

import fmrun
from benchmarks import inputs
from benchmarks.harness import FMRUN, execute, header, row
from fmrun.flow import DormandPrince, FlowField, log_likelihood
from fmrun.modalities.sphere import Sphere

# One lies on the north pole, and one across the date line.
CENTRES, CONCENTRATIONS, WEIGHTS = [(90, 0), (-10, 180), (-40, 20), (20, -60)], (30, 200, 8, 1000), (0.3, 0.3, 0.3, 0.1)
BANDWIDTHS = np.geomspace(1e-3, 1, 25)  # radians


def vectors(degrees):
    return Sphere.vectors(torch.tensor(np.radians(degrees))).numpy()


def table(x):
    return pd.DataFrame(np.degrees(Sphere.angles(torch.tensor(x)).numpy()), columns=["latitude", "longitude"])


def trained(x, folder, options):
    """The run's folder, and the seconds of the whole process."""
    inputs.write(table(x), folder / "train.csv")
    words = ["dataset=table", f"dataset.path={folder}/train.csv", "dataset.space=sphere", *options]
    return folder / "run", execute([*FMRUN, "train", *words, f"out={folder}/run"]).seconds


def scored(run, x):
    with tempfile.TemporaryDirectory() as folder:
        inputs.write(table(x), f"{folder}/rows.csv")
        execute([*FMRUN, "likelihood", f"ckpt={run}", f"data={folder}/rows.csv", f"out={folder}/scored"])
        return pd.read_csv(f"{folder}/scored/likelihood.csv")["log_density"].to_numpy()


def even_points(n):
    """A Fibonacci lattice, whose points stand for equal areas."""
    places = np.arange(n) + 0.5
    return vectors(np.column_stack([np.degrees(np.arcsin(2 * places / n - 1)), places * 180 * (3 - 5**0.5)]))


def mixture(arguments):
    random, parts = np.random.default_rng(0), list(map(vonmises_fisher, vectors(CENTRES), CONCENTRATIONS, strict=True))

    def draw(n):
        return np.stack([part.rvs(n, random) for part in parts])[random.choice(len(parts), n, p=WEIGHTS), np.arange(n)]

    fresh, lattice = draw(2000), even_points(8000)
    truth = logsumexp([part.logpdf(fresh) for part in parts], axis=0, b=np.array(WEIGHTS)[:, None])
    with tempfile.TemporaryDirectory() as folder:
        run, seconds = trained(draw(arguments.rows), Path(folder), arguments.train)
        found, everywhere = np.split(scored(run, np.concatenate([fresh, lattice])), [len(fresh)])
    error, integral = found - truth, 4 * math.pi * np.exp(everywhere).mean()
    header("Training rows", "Seconds to train", "True NLL", "Mean error", "Mean absolute error", "Integral")
    mean = f"{error.mean():.3f} ± {sem(error):.3f}"
    row(f"{arguments.rows:,}", seconds, -truth.mean(), mean, abs(error).mean(), f"{integral:.4f}")


def kernel_estimates(train, test):
    """Test NLLs of von Mises-Fisher kernels: at the best bandwidth, and at the best mixture of bandwidths.

    Both are tuned by leaving out one training row at a time.
    """

    def by_bandwidth(x, leave_out):
        closeness = torch.tensor(x @ train.T - 1)
        closeness = closeness.fill_diagonal_(-math.inf) if leave_out else closeness
        nearest = closeness.amax(1, keepdim=True)
        gaps, kappas = (closeness - nearest).float(), BANDWIDTHS**-2
        sums = np.stack([(kappa * gaps).clamp_(min=-50).exp_().sum(1).log() for kappa in kappas], 1)
        normalisers = 2 * math.pi * -np.expm1(-2 * kappas) / kappas
        return sums + kappas * nearest.numpy() - np.log((len(train) - leave_out) * normalisers)

    left_out, tested = by_bandwidth(train, True), by_bandwidth(test, False)
    weights = np.ones(len(BANDWIDTHS))
    for _ in range(300):
        weights = softmax(left_out + np.log(weights + 1e-30), 1).mean(0)
    return -tested[:, left_out.mean(0).argmax()].mean(), -logsumexp(tested, axis=1, b=weights).mean()


def peer(run, test, minutes):
    """The test NLL and the steps of the flow-matching package's path and loss, with Adam.

    It gets fmrun's network, rows, batch, distribution of times and schedule, and fmrun takes its likelihood.
    """
    from flow_matching.path import GeodesicProbPath
    from flow_matching.path.scheduler import CondOTScheduler
    from flow_matching.utils import manifolds

    from fmrun.options import build
    from fmrun.runs.folder import read_config

    torch.manual_seed(0)
    model, settings, sphere = fmrun.load(run, "cpu"), read_config(run), manifolds.Sphere()
    data = model.modality.encode(torch.from_numpy(model.data.x[model.data.train]))
    network, times, size = model.spec.build_network(), build("time", settings["time"]), settings["batch_size"]
    path, optimizer = GeodesicProbPath(CondOTScheduler(), sphere), torch.optim.Adam(network.parameters(), fused=True)
    started, steps = time.monotonic(), 0
    while (spent := (time.monotonic() - started) / 60 / minutes) < 1:
        optimizer.param_groups[0]["lr"] = settings["lr"] * min(1, spent / 0.03, (1 - spent) / 0.7)
        x0, x1 = sphere.projx(torch.randn(size, 3)), data[torch.randint(len(data), (size,))]
        sample = path.sample(x0, x1, t := times(torch.rand(size)))
        optimizer.zero_grad()
        (sphere.proju(sample.x_t, network(sample.x_t, t, {})) - sample.dx_t).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        steps += 1
    flow = model.spec.flow(network.eval())
    found = log_likelihood(FlowField(flow, {}), torch.tensor(test).float(), DormandPrince(), source=flow.log_source)
    return -float(found.mean()), steps


def events(arguments):
    x = vectors(pd.read_csv(arguments.path, comment="#").to_numpy(float))
    header("Split", "fmrun", "Steps", "Kernel estimate", "With mixed bandwidths", "flow-matching", "Steps")
    for split in arguments.splits:
        test, train = np.split(np.random.default_rng(split).permutation(x), [len(x) // 10])
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(arguments.keep or temporary, f"{Path(arguments.path).stem}-{split}")
            folder.mkdir(parents=True, exist_ok=True)
            run, _ = trained(train, folder, [f"minutes={arguments.minutes}", *arguments.train])
            found, steps = scored(run, test), pd.read_csv(run / "metrics.csv")["step"].max()
            theirs = peer(run, test, arguments.minutes) if split in arguments.peer else ("", "")
        row(split, f"{-found.mean():.3f} ± {sem(found):.3f}", steps, *kernel_estimates(train, test), *theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["mixture", "events"])
    parser.add_argument("path", nargs="?", help="of the events: two columns, latitude and longitude, in degrees")
    parser.add_argument("--splits", type=int, nargs="+", default=[0], help="their seeds")
    parser.add_argument("--peer", type=int, nargs="*", default=[], help="the splits that flow-matching also trains on")
    parser.add_argument("--minutes", type=float, default=5, help="of training on each split")
    parser.add_argument("--keep", help="a folder for those runs")
    parser.add_argument("--rows", type=int, default=20_000, help="drawn from the mixture")
    parser.add_argument("--train", nargs="*", default=[], help="options of fmrun train")
    arguments = parser.parse_args()
    if (arguments.what == "events") != bool(arguments.path):
        parser.error("events takes a file's path, and mixture none")
    {"mixture": mixture, "events": events}[arguments.what](arguments)


if __name__ == "__main__":
    main()

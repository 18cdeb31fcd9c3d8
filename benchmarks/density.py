"""`fmrun likelihood` against a Gaussian mixture's closed form, on fresh rows: python -m benchmarks.density.

Errors are fmrun's log-density minus the true one, in nats. A normalised density can't have a positive mean error
beyond chance, since that is minus a KL divergence.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, sem

from benchmarks import inputs
from benchmarks.harness import FMRUN, execute, header, row

# Their scales don't multiply to one, so forgetting the units costs several nats.
UNITS = pd.DataFrame(
    {"metres": [0.02, 0.001], "kelvin": [290, 8], "pascals": [1e5, 2500], "volts": [0, 3]}, ["offset", "scale"]
)
WEIGHTS = [0.5, 0.3, 0.2]


def components():
    """Correlated Gaussians, before they are given units."""
    random, size = np.random.default_rng(0), UNITS.shape[1]
    means, factors = random.normal(0, 2, (len(WEIGHTS), size)), random.normal(0, 0.4, (len(WEIGHTS), size, size))
    return [multivariate_normal(mean, a @ a.T + 0.1 * np.eye(size)) for mean, a in zip(means, factors, strict=True)]


def draw(n, seed):
    random = np.random.default_rng(seed)
    each = np.stack([component.rvs(n, random) for component in components()])
    x = each[random.choice(len(WEIGHTS), n, p=WEIGHTS), np.arange(n)]
    return pd.DataFrame(x, columns=UNITS.columns) * UNITS.loc["scale"] + UNITS.loc["offset"]


def log_density(rows):
    x = (rows - UNITS.loc["offset"]) / UNITS.loc["scale"]
    each = np.column_stack([component.logpdf(x) for component in components()])
    return logsumexp(each, axis=1, b=WEIGHTS) - np.log(UNITS.loc["scale"]).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000], help="sizes of the training table")
    parser.add_argument("--scored", type=int, default=2000, help="fresh rows to score")
    parser.add_argument("--train", nargs="*", default=["minutes=1"], help="options of fmrun train")
    arguments = parser.parse_args()
    fresh = draw(arguments.scored, seed=2)
    header("Training rows", "Seconds to train", "To score", "Mean error", "Mean absolute error")
    for size in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            run, training = inputs.train(draw(size, seed=1), Path(folder), arguments.train)
            inputs.write(fresh, f"{folder}/rows.csv")
            scoring = execute([*FMRUN, "likelihood", f"ckpt={run}", f"data={folder}/rows.csv", f"out={folder}/scored"])
            error = pd.read_csv(f"{folder}/scored/likelihood.csv")["log_density"].to_numpy() - log_density(fresh)
        row(f"{size:,}", training, scoring.seconds, f"{error.mean():.3f} ± {sem(error):.3f}", abs(error).mean())


if __name__ == "__main__":
    main()

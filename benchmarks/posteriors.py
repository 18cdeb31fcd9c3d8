"""Posteriors from 10,000 simulations, beside sbi's FMPE: python -m benchmarks.posteriors [TASK...].

The tasks, observations, reference posteriors and NPE's scores are sbibm's (Lueckmann et al., 2021). C2ST is the
accuracy of a classifier between a posterior's draws and the reference's, and 0.5 is perfect. NPE's was published
for 10,000 draws; with fewer, the classifier finds less. Seconds are whole processes.
"""

import argparse
import hashlib
import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import inputs, isolated
from benchmarks.harness import header, row
from fmrun.files import cached, digest, read_json, write_json

SIMULATIONS, OBSERVATIONS, REFERENCE_DRAWS = 10_000, 10, 10_000
LINEAR_SCALE = 0.1**0.5  # of gaussian_linear's prior, and of its noise


def two_moons(theta, random):
    angle, radius = random.uniform(-np.pi / 2, np.pi / 2, len(theta)), random.normal(0.1, 0.01, len(theta))
    a, b = theta.T / np.sqrt(2)
    return np.column_stack([radius * np.cos(angle) + 0.25 - abs(a + b), radius * np.sin(angle) + b - a])


def gaussian_mixture(theta, random):
    return random.normal(theta, random.choice([1, 0.1], (len(theta), 1)))


def gaussian_linear(theta, random):
    return random.normal(theta, LINEAR_SCALE)


def slcp(theta, random):
    """Four points of a Gaussian in the plane, whose mean, scales and correlation are the parameters."""
    u, v = random.normal(size=(2, len(theta), 4))
    correlation = np.tanh(theta[:, 4:])
    unit = np.stack([u, correlation * u + np.sqrt(1 - correlation**2) * v], axis=-1)
    points = theta[:, None, :2] + theta[:, None, 2:4] ** 2 * unit
    return random.normal(points, 1e-3).reshape(-1, 8)  # sbibm adds 1e-6 to each variance


class Task(NamedTuple):
    simulate: Callable
    dimension: int
    bound: float  # of a uniform prior, or infinite for the Gaussian one
    published_npe: float


TASKS = {
    "two_moons": Task(two_moons, 2, 1, 0.606),
    "gaussian_mixture": Task(gaussian_mixture, 2, 10, 0.661),
    "gaussian_linear": Task(gaussian_linear, 10, np.inf, 0.552),
    "slcp": Task(slcp, 5, 3, 0.901),
}


def simulations(name):
    """A table of parameter_1... from the prior, and data_1... from the simulator."""
    task, random = TASKS[name], np.random.default_rng(0)
    shape = SIMULATIONS, task.dimension
    theta = (
        random.uniform(-task.bound, task.bound, shape) if task.bound < np.inf else random.normal(0, LINEAR_SCALE, shape)
    )
    parts = {"parameter": theta, "data": task.simulate(theta, random)}
    return pd.DataFrame({f"{part}_{i}": column for part, x in parts.items() for i, column in enumerate(x.T, 1)})


def published(name, number, file):
    member = f"sbibm/tasks/{name}/files/num_observation_{number}/{file}"
    return pd.read_csv(inputs.from_wheel("sbibm==1.1.0", member), compression="bz2" if file.endswith("bz2") else None)


def observations(name):
    return pd.concat([published(name, number + 1, "observation.csv") for number in range(OBSERVATIONS)])


def conditioning(name):
    return ["condition=columns", f"condition.columns=[{','.join(observations(name))}]"]


def write_simulations(name, path):
    inputs.write(simulations(name), path)


def c2st(reference, draws):
    x = (np.concatenate([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0, ddof=1)
    classifier = MLPClassifier([10 * x.shape[1]] * 2, max_iter=10_000, random_state=1)
    labels = np.repeat([0, 1], [len(reference), len(draws)])
    return cross_val_score(classifier, x.astype("float32"), labels, cv=KFold(5, shuffle=True, random_state=1)).mean()


def scores(name, posteriors):
    """Each observation's C2ST, on all cores. They are cached, since they can take longer than training."""

    def score(path):
        file = "reference_posterior_samples.csv.bz2"
        pairs = [(published(name, i, file).to_numpy()[: len(draws)], draws) for i, draws in enumerate(posteriors, 1)]
        write_json(path, Parallel(n_jobs=-1)(delayed(c2st)(*pair) for pair in pairs))

    key = digest(inspect.getsource(c2st), posteriors.shape, hashlib.sha256(posteriors.tobytes()).hexdigest())
    return read_json(cached(f"rival/c2st-{name}-{key}.json", score))


def fmrun_posteriors(name, run, draws, options):
    """Draws by observation, and the seconds that they took."""
    with tempfile.TemporaryDirectory() as folder:
        inputs.write(observations(name), f"{folder}/given.csv")
        samples, seconds = inputs.sample(run, draws * OBSERVATIONS, [f"given={folder}/given.csv", *options])
    theta = samples[[f"parameter_{i + 1}" for i in range(TASKS[name].dimension)]].astype(float).to_numpy()
    return theta.reshape(draws, OBSERVATIONS, -1).swapaxes(0, 1), seconds


def fmpe_posteriors(name, draws, limit, **options):
    table = simulations(name)
    arrays = {"parameters": table.filter(like="parameter"), "data": table.filter(like="data")}
    arrays |= {"observations": observations(name), "bound": TASKS[name].bound, "draws": draws}
    return isolated.run(isolated.fmpe, options, limit, **arrays)


def compare(name, arguments):
    def report(side, posteriors, seconds):
        each = scores(name, posteriors[: arguments.observations])
        row(side, seconds, f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})")

    header(name, "Seconds", f"C2ST of {arguments.draws:,} draws, over {arguments.observations} observations")
    row("NPE, as published for 10,000 draws", "", TASKS[name].published_npe)
    if arguments.run:
        posteriors, sampling = fmrun_posteriors(name, arguments.run, arguments.draws, arguments.sample)
        report(" ".join([arguments.run, *arguments.sample]), posteriors, f"{sampling:.0f} to sample")
        return
    if "fmrun" in arguments.sides:
        with tempfile.TemporaryDirectory() as folder:
            run, training = inputs.train(simulations(name), Path(folder), [*conditioning(name), *arguments.train])
            posteriors, sampling = fmrun_posteriors(name, run, arguments.draws, arguments.sample)
        seconds = f"{training:.0f} to train, {sampling:.0f} to sample"
        report(" ".join(["fmrun", *arguments.train, *arguments.sample]), posteriors, seconds)
    if "fmpe" in arguments.sides:
        try:
            posteriors, seconds = fmpe_posteriors(name, arguments.draws, arguments.limit)
        except isolated.Unfinished:
            row("sbi's FMPE", f"unfinished after {arguments.limit}", "")
        else:
            report("sbi's FMPE", posteriors, f"{seconds:.0f} for both")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--sides", nargs="+", choices=["fmrun", "fmpe"], default=["fmrun", "fmpe"])
    parser.add_argument("--draws", type=int, default=2000, help="for each observation")
    parser.add_argument("--observations", type=int, choices=range(1, OBSERVATIONS + 1), default=OBSERVATIONS)
    parser.add_argument("--train", nargs="*", default=["minutes=1"], help="options of fmrun train")
    parser.add_argument("--sample", nargs="*", default=[], help="options of fmrun sample")
    parser.add_argument("--limit", type=int, default=3600, help="seconds after which the peer is unfinished")
    parser.add_argument("--write", metavar="CSV", help="only write one task's simulations")
    parser.add_argument("--run", help="only score this run, trained on one task's simulations")
    arguments = parser.parse_args()
    if not set(arguments.tasks) <= set(TASKS):
        parser.error(f"the tasks are {', '.join(TASKS)}")
    if (arguments.write or arguments.run) and len(arguments.tasks) != 1:
        parser.error("--write and --run take one task")
    if arguments.draws > REFERENCE_DRAWS:
        parser.error(f"the reference posteriors have {REFERENCE_DRAWS:,} draws")
    for name in arguments.tasks:
        if arguments.write:
            write_simulations(name, arguments.write)
            print("Train on it with", *conditioning(name))
        else:
            compare(name, arguments)


if __name__ == "__main__":
    main()

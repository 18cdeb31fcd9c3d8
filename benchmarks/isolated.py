"""Peers that live in an environment of their own, since their licences or pins keep them out of fmrun's.

FMRUN_PEERS_PYTHON names its interpreter, which runs this file: isolated.py FUNCTION OPTIONS INPUTS.npz SAMPLES.npy.
"""

import hashlib
import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np


class Unfinished(Exception):
    """The peer ran out of time."""


def ctgan(x, discrete, n, model, **options):
    import ctgan
    import pandas as pd

    table = pd.DataFrame(x).add_prefix("column")
    synthesizer = getattr(ctgan, model)(**options)
    synthesizer.set_random_state(0)
    synthesizer.fit(table, list(table.columns[discrete]))
    return synthesizer.sample(int(n)).to_numpy(float)


def forest_diffusion(x, discrete, n, **options):
    from ForestDiffusion import ForestDiffusionModel

    # It finds dummies by a substring of their names, and so mixes up the categories in columns 1 and 11.
    # Putting categories first avoids that for up to ten of them.
    levels = np.array([len(np.unique(column)) for column in x.T])
    order = np.argsort(~(discrete & (levels > 2)), kind="stable")
    x, discrete, levels = x[:, order], discrete[order], levels[order]
    kinds = {
        "cat_indexes": discrete & (levels > 2),
        "bin_indexes": discrete & (levels <= 2),
        "int_indexes": ~discrete & (x % 1 == 0).all(axis=0),
    }
    model = ForestDiffusionModel(x, **{kind: np.flatnonzero(mask).tolist() for kind, mask in kinds.items()}, **options)
    return model.generate(batch_size=int(n))[:, np.argsort(order)]


def fmpe(parameters, data, observations, bound, draws, **options):
    import torch
    from sbi.inference import FMPE
    from sbi.utils import BoxUniform

    torch.manual_seed(0)
    parameters, data, observations = (torch.tensor(x, dtype=torch.float32) for x in (parameters, data, observations))
    ones = torch.ones(parameters.shape[1])
    if np.isfinite(bound):
        prior = BoxUniform(-float(bound) * ones, float(bound) * ones)
    else:  # only its support matters, to reject draws outside it
        prior = torch.distributions.MultivariateNormal(parameters.mean(0), parameters.T.cov())
    inference = FMPE(prior, show_progress_bars=False)
    inference.append_simulations(parameters, data).train(**options)
    posterior = inference.build_posterior()
    return np.stack([posterior.sample((int(draws),), x=x, show_progress_bars=False).numpy() for x in observations])


def run(function, options, limit, **arrays):
    """A peer's samples and the seconds of its whole process. Both are cached, and so is running out of time."""
    from benchmarks.harness import PEER_ENVIRONMENT
    from fmrun.files import cache_folder, cached, digest

    contents = {key: hashlib.sha256(np.asarray(array).tobytes()).hexdigest() for key, array in arrays.items()}
    name = f"rival/{function.__name__}-{digest(inspect.getsource(function), options, contents)}"
    exceeded = cache_folder() / f"{name}.unfinished"
    python = Path(os.environ.get("FMRUN_PEERS_PYTHON", ".venv/peers/bin/python")).absolute()

    def build(path):
        if exceeded.exists() and limit <= float(exceeded.read_text()):
            raise Unfinished
        if not python.exists():
            sys.exit(f"There is no {python}. Run `make peers`, or set FMRUN_PEERS_PYTHON.")
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/inputs.npz", **arrays)
            command = [python, "-P", __file__, function.__name__, json.dumps(options), "inputs.npz", "samples.npy"]
            try:
                seconds = timed(command, folder, os.environ | PEER_ENVIRONMENT, limit)
            except subprocess.TimeoutExpired:
                exceeded.write_text(str(limit))
                raise Unfinished from None
            np.savez(path, samples=np.load(f"{folder}/samples.npy"), seconds=seconds)

    with np.load(cached(f"{name}.npz", build)) as result:
        return result["samples"], float(result["seconds"])


def timed(command, folder, environment, limit):
    """Seconds of a process. It has a group of its own, so that its workers end with it."""
    log, started = Path(folder, "log"), time.perf_counter()
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file, process_group=0)
    try:
        if process.wait(limit):
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{log.read_text()[-4000:]}")
        return time.perf_counter() - started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


if __name__ == "__main__":
    function, options, inputs, samples = sys.argv[1:]
    np.save(samples, globals()[function](**np.load(inputs), **json.loads(options)))

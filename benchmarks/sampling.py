"""Sampling: a small model's whole process, and an image model's speed at equal error beside `flow-matching`.

python -m benchmarks.sampling [FOLDER], with Fashion-MNIST's files. It first trains both models and fits the solvers.
"""

import sys
import tempfile
from functools import partial
from itertools import count
from statistics import median

import torch
from flow_matching.solver import ODESolver

import fmrun
from benchmarks.harness import FMRUN, execute, header, in_turns, row, spread
from fmrun.flow.choice import SolverRequest
from fmrun.hardware import keep_freed_memory


def start_up(runs):
    header("Whole process", "Seconds", "`import torch`", "Ratio")
    for run in runs:
        with tempfile.TemporaryDirectory() as folder:
            outs = (f"out={folder}/{number}" for number in count())
            ours, bare = in_turns(
                4,
                lambda: execute([*FMRUN, "sample", f"ckpt={run}", "nfe=4", next(outs)]),  # noqa: B023
                lambda: execute([sys.executable, "-c", "import torch"]),
            )
        row(
            f"`fmrun sample nfe=4`, shape {fmrun.load(run).spec.shape}",
            spread(ours),
            spread(bare),
            median(ours) / median(bare),
        )


@torch.no_grad()
def equal_error(run):
    model = fmrun.load(run)
    pipeline, examples = model.pipeline(seed=1), range(model.cost.batch_size)
    x0 = pipeline.starts(examples).to(model.device)

    def ours(nfe):
        return pipeline.solve(model.sampler(SolverRequest(nfe=nfe)), examples).end

    def theirs(method, steps, precision="float32"):
        flow = model.flow(precision)
        return ODESolver(lambda x, t: flow.predict(x, t, {})).sample(x0, step_size=1 / steps, method=method)

    def error(x):
        return float((x - truth).square().mean().sqrt())

    truth = ours(128)
    # Cheapest first.
    settings = [("midpoint", nfe // 2) for nfe in range(2, 66, 2)]
    header("At equal error", "RMS error", "Peer's cheapest", "Samples/s", "Peer", "Ratio", "In fmrun's precision")
    for nfe in (4, 8):
        bound = error(ours(nfe))
        method, steps = next(setting for setting in settings if error(theirs(*setting)) <= bound)
        if error(theirs("euler", 2 * steps - 1)) <= bound:
            method, steps = "euler", next(n for n in count(1) if error(theirs("euler", n)) <= bound)
        peers = (partial(theirs, method, steps, precision) for precision in ("float32", "auto"))
        fast, slow, reduced = in_turns(3, partial(ours, nfe), *peers)
        rates = [spread([len(examples) / each for each in seconds]) for seconds in (fast, slow)]
        row(
            f"{nfe} NFE", bound, f"{steps} {method} steps", *rates, *(median(s) / median(fast) for s in (slow, reduced))
        )


def main(path="null"):
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        execute([*FMRUN, "train", "steps=200", f"out={folder}/points"])
        words = ["dataset=fashion_mnist", f"dataset.path={path}", "steps=800", "then=[tune]", "tune.nfe=[4,8]"]
        execute([*FMRUN, "train", *words, f"out={folder}/pictures"])
        start_up([f"{folder}/points", f"{folder}/pictures"])
        equal_error(f"{folder}/pictures")


if __name__ == "__main__":
    main(*sys.argv[1:])

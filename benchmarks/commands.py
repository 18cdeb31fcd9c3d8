"""Every command and library call on each kind of data: python -m benchmarks.commands [KIND...] [--sizes small large].

Each runs in a process of its own, forked once torch is imported. Its arithmetic is the time that it spends in networks
and their gradients. The rest is what fmrun adds: imports, reading, optimisers, scoring, drawing and writing.
A dash is a command that refuses this kind of data.
"""

import argparse
import contextlib
import gc
import io
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.harness import header, row
from benchmarks.kinds import KINDS

COMMANDS = {
    "train": "train {data} steps=20 out=run",
    "sample": "sample ckpt=run n={n} nfe=4",
    "library": "",
    "eval": "eval ckpt=run nfe=[1,4] {scoring}",
    "likelihood": "likelihood ckpt=run data={cases}",
    "tune": "tune ckpt=run steps=4",
    "reflow": "reflow ckpt=run steps=4",
    "distill": "distill ckpt=run steps=4",
    "export": "export ckpt=run",
    "report": "report runs=.",
}


class Stopwatch:
    """The seconds inside some functions, of which nested calls count once."""

    def __init__(self):
        self.seconds, self.depth = 0.0, 0

    def watch(self, owner, name):
        function = getattr(owner, name)

        def timed(*arguments, **options):
            started, self.depth = time.perf_counter(), self.depth + 1
            try:
                return function(*arguments, **options)
            finally:
                self.depth -= 1
                self.seconds += 0 if self.depth else time.perf_counter() - started

        setattr(owner, name, timed)


def measure(words, n):
    """(seconds, those of arithmetic), or None for a refusal."""
    arithmetic, started = Stopwatch(), time.perf_counter()
    for owner, name in (torch.nn.Module, "__call__"), (torch.autograd, "backward"), (torch.autograd, "grad"):
        arithmetic.watch(owner, name)
    import fmrun
    from fmrun.cli.main import run

    with contextlib.redirect_stdout(io.StringIO()):
        if not words:
            fmrun.load("run").sample(n, 4)
        elif run(words):
            return None
    return time.perf_counter() - started, arithmetic.seconds


def forked(function, *arguments):
    """What it imports stays out of this process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def cells(kind, large):
    inputs = forked(KINDS[kind], large)
    for command in COMMANDS.values():
        found = forked(measure, command.format(**inputs._asdict()).split(), inputs.n)
        yield "{:.1f} ({:.1f})".format(*found) if found else "-"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    arguments = parser.parse_args()
    gc.set_threshold(30_000)  # as the command does
    header("Seconds (of which arithmetic)", *COMMANDS)
    for kind in arguments.kinds:
        for size in arguments.sizes:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                os.environ["FMRUN_CACHE"] = str(Path(folder, ".cache"))
                row(f"{kind}, {size}", *cells(kind, size == "large"))


if __name__ == "__main__":
    main()

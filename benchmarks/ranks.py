"""What several processes cost and gain: python -m benchmarks.ranks {host,scaling,memory}...

host: a step's time with next to no network, as one of eight ranks. One process does that rank's work, and its own
    solution of OT stands in for each of the others', so the time to exchange them is left out. Without a GPU the
    host also does a GPU's arithmetic, so the last column counts each tensor operation as no more than a launch.
scaling: two CPU ranks beside one, on the default network for pictures, at its default batch.
memory: the tensors that a rank holds for DiT-B, as one of four CPU ranks.
"""

import gc
import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import FMRUN, execute, header, row, spread
from fmrun.cli.main import run
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.training.curves import read_rows
from fmrun.training.ema import EMA
from fmrun.training.sharding import local
from fmrun.training.stream import Stream
from fmrun.world import World

RANKS, RUNS = 8, count()
STEPS, PROFILED = 14 * RANKS, 2 * RANKS
LAUNCH = 10  # microseconds


class OneOfMany(World):
    def gather(self, value):
        return [value] * self.size


def data(folder, x):
    np.save(folder / "x.npy", x)
    return ["dataset=array", f"dataset.path={folder}/x.npy", "dataset.holdout=0", f"out={folder}/{next(RUNS)}"]


def pictures(count, side=32, channels=3):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, channels), np.uint8)


def host(folder):
    batches, update = Stream.batches, EMA.update

    def as_one_rank(stream, *arguments, **options):
        return batches(replace(stream, world=OneOfMany(stream.device, 0, RANKS)), *arguments, **options)

    latents = np.random.default_rng(0).standard_normal((8192, 4, 32, 32), np.float32)
    header("As one of eight ranks, with OT", "ms a step", "CPU ms a step, over all threads", "Without arithmetic")
    for title, x, batch in ("CIFAR-10's size, batch 512", pictures(8192), 512), ("Latents, batch 2,048", latents, 2048):
        marks, profiler = [], torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
        words = [*data(folder, x), "architecture=mlp", "architecture.width=8", "architecture.depth=1", "coupling=ot"]
        with (
            patch.object(Stream, "batches", as_one_rank),
            patch.object(FlowMatching, "replayable", False),  # as under DDP
            patch.object(EMA, "update", noting(update, marks, profiler)),
            patch("fmrun.commands.train.preview_snapshot"),
            redirect_stdout(sys.stderr),
        ):
            assert run(["train", *words, f"batch_size={batch}", f"steps={STEPS}"]) == 0
        wall, cpu = np.diff(marks[2 * RANKS - 1 :: PROFILED], axis=0).T / PROFILED
        operations = (event for event in profiler.events() if event.name.startswith("aten::"))
        arithmetic = sum(max(0, event.self_cpu_time_total - LAUNCH) for event in operations) / 1e6 / PROFILED
        row(title, spread(list(wall[:-2]), 1e3), spread(list(cpu[:-2]), 1e3), 1e3 * (wall[-1] - arithmetic))


def noting(update, marks, profiler):
    """The time after each step. The last steps are profiled."""

    def noted(ema, step):
        update(ema, step)
        if step == STEPS - PROFILED:
            profiler.start()
        marks.append((time.perf_counter(), time.process_time()))
        if step == STEPS:
            profiler.stop()

    return noted


def scaling(folder):
    header("Default U-Net at 28x28", "ms a step", "Over one thread")
    first = None
    for title, devices, threads in ("One rank, one thread", 1, 1), ("Two such", 2, 1), ("One rank, two threads", 1, 2):
        words = [*data(folder, pictures(20_000, 28, 1)), "accelerator=cpu", f"devices={devices}", "log_every=10"]
        words += ["steps=150", "architecture=unet", "architecture.width=48"]  # the width that its default budget gets
        execute([*FMRUN, "train", *words], {"OMP_NUM_THREADS": str(threads)})
        rows = read_rows(Path(words[3].removeprefix("out="), "metrics.csv"))[1:]
        steps = list(np.diff([float(line["seconds"]) for line in rows]) / 10)
        first = first or median(steps)
        row(title, spread(steps, 1e3), first / median(steps))


def held_megabytes():
    """Of all the tensors that this process can reach."""
    gc.collect()
    tensors = [item for item in gc.get_objects() if issubclass(type(item), torch.Tensor) and not item.is_meta]
    tensors += [tensor.grad for tensor in tensors if tensor.is_leaf and tensor.grad is not None]
    storages = [local(tensor.detach()).untyped_storage() for tensor in tensors]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values()) / 1e6


def measured_rank(words):
    """Prints what it holds when the last step's optimiser begins."""
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from fmrun.training.saving import Saver

    held, start = [], Saver.start
    register_optimizer_step_pre_hook(lambda *_: held.append(held_megabytes()))
    with patch.object(Saver, "start", lambda saver, *given: (start(saver, *given), saver.wait())):
        assert run(words) == 0
    if os.environ.get("RANK", "0") == "0":
        print(held[-1])


def memory(folder):
    header("DiT-B/2 with AdamW", "MB of tensors on rank 0")
    for title, ranks in ("Whole", 1), ("shard=true devices=4", 4):
        words = [*data(folder, pictures(64, 8)), "architecture=dit", "architecture.size=B", "optimizer=adamw"]
        words += ["batch_size=4", "steps=3", "accelerator=cpu", "shard=true", f"devices={ranks}"]
        torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
        finished = execute([sys.executable, *torchrun, "-m", "benchmarks.ranks", "train", *words])
        row(title, round(float(finished.output.split()[-1])))


if __name__ == "__main__":
    if sys.argv[1:2] == ["train"]:
        measured_rank(sys.argv[1:])
    else:
        for name in sys.argv[1:] or ("host", "scaling", "memory"):
            with tempfile.TemporaryDirectory() as temporary:
                {"host": host, "scaling": scaling, "memory": memory}[name](Path(temporary))

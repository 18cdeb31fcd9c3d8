"""Exact OT beside TorchCFM's. Give a folder of pictures to use them in place of smooth random images."""

import sys
import warnings
from statistics import geometric_mean, median

import ot
import torch
from torchcfm.optimal_transport import OTPlanSampler

from benchmarks.harness import header, in_turns, row, spread
from fmrun.data.builtin.points import moons
from fmrun.data.images.folder import read_folder
from fmrun.flow import ExactTransport
from fmrun.hardware import keep_freed_memory


def examples(data, n):
    return data.codec.encode(torch.from_numpy(data.x[torch.randperm(len(data.x))[:n].numpy()])).contiguous()


def images(n):
    if len(sys.argv) > 1:
        return examples(read_folder(path=sys.argv[1], holdout=0, skip_unreadable=False), n)
    return torch.nn.functional.interpolate(torch.randn(n, 3, 4, 4), 32, mode="bilinear")


def main():
    keep_freed_memory()
    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # TorchCFM's solver gives up on large batches, and says so each time
    header("Exact OT", "fmrun, ms", "TorchCFM, ms", "Ratio", "Cost above POT's optimum")
    ours, theirs, ratios = ExactTransport(), OTPlanSampler("exact"), []
    for name, data in (("2-D points", examples(moons(10_000, 1.0, 0.05), 4096)), ("images", images(4096))):
        for n, rounds in ((128, 40), (256, 20), (1024, 5), (4096, 3)):
            x1 = data[:n]
            x0 = torch.randn_like(x1)
            fast, slow = in_turns(rounds, lambda: ours(x0, x1, {}), lambda: theirs.sample_plan(x0, x1))  # noqa: B023
            costs = torch.cdist(x0.flatten(1).double(), x1.flatten(1).double()).square().numpy()
            optimum = n * ot.emd2([], [], costs, numItermax=10**9)
            excess = float((ours(x0, x1, {}).double() - x1).square().sum()) / optimum - 1
            ratios.append(median(slow) / median(fast))
            row(f"{n} {name}", spread(fast, 1e3), spread(slow, 1e3), ratios[-1], f"{excess:.0e}")
    row("Geometric mean", "", "", geometric_mean(ratios), "")


if __name__ == "__main__":
    main()

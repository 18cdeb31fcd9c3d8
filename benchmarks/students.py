"""Ways to few evaluations: python -m benchmarks.students {ways,speed,scratch} DATASET PATH.

Scores are multiples of those of a three-minute teacher at 64 evaluations, without guidance.
ways: the teacher, and each of --ways.
speed: a distilled student beside the cheapest setting of `flow-matching` that matches the teacher or the student.
scratch: MeanFlow, trained for as long as the teacher.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from flow_matching.solver import ODESolver

import fmrun
from benchmarks import rival
from benchmarks.harness import FMRUN, execute, header, in_turns, row, spread
from benchmarks.quality import SAMPLES, Judges
from fmrun.files import cached
from fmrun.hardware import keep_freed_memory

# Each way's command, and the NFEs that it is scored at.
WAYS = {
    "teacher": ("", (1, 2, 4, 8)),
    "tune": ("tune nfe=[4,8]", (4, 8)),
    "reflow": ("reflow minutes=6", (1, 2, 4)),
    "flow_map": ("distill method=flow_map minutes=3", (1, 2, 4)),
    **{f"distill-{seed}": (f"distill minutes=10 seed={seed}", (1,)) for seed in range(3)},
}
PEER_SETTINGS = [("midpoint", 2), ("euler", 8), *(("midpoint", steps) for steps in (4, 6, 8, 12, 16, 32))]
AS_GOOD = 1.05


class Study:
    """Runs that are already in the folder aren't made again."""

    def __init__(self, dataset, path, folder):
        self.folder, self.judge = folder, Judges(rival.read(dataset, path))
        self.training = ["train", f"dataset={dataset}", *[f"dataset.path={path}"] * bool(path), "minutes=3"]
        self.teacher = self.run("teacher", *self.training)
        model = fmrun.load(self.teacher)
        accurate = cached(f"teachers/{model.id}.npy", lambda file: np.save(file, model.sample(SAMPLES, 64)))
        self.bar = self.judge(np.load(accurate))
        print("The teacher at 64 NFE:", self.bar)

    def run(self, name, *words):
        if not (self.folder / name).exists():
            execute([*FMRUN, *words, f"out={self.folder / name}"])
        return self.folder / name

    def model(self, way):
        words, teacher = WAYS[way][0].split(), self.teacher
        if way == "tune":  # it stores its solvers with the model
            teacher = shutil.copytree(teacher, self.folder / "tuned", dirs_exist_ok=True)
        run = self.run(way, *words, f"ckpt={teacher}")
        return fmrun.load(teacher if way == "tune" else run)

    def multiples(self, samples):
        return [float(score / bar) for score, bar in zip(self.judge(samples), self.bar, strict=True)]


def ways(study, arguments):
    header("Way", "NFE", *Judges.COLUMNS)
    for way in arguments.ways:
        model = study.model(way)
        for nfe in WAYS[way][1]:
            row(WAYS[way][0] or way, nfe, *study.multiples(model.sample(SAMPLES, nfe)))


@torch.no_grad()
def speed(study, arguments):
    teacher, student = study.model("teacher"), study.model("distill-0")
    flow, starts = teacher.flow("auto"), teacher.starting_points(0)

    def theirs(method, steps, n):
        solver = ODESolver(lambda x, t: flow.predict(x, t, {}))
        parts = starts(range(n)).to(teacher.device).split(teacher.cost.batch_size)
        ends = torch.cat([solver.sample(x0, step_size=1 / steps, method=method) for x0 in parts])
        return teacher.modality.decode(ends).cpu().numpy()

    ours = study.multiples(student.sample(SAMPLES, 1))
    for setting in PEER_SETTINGS:
        scores = study.multiples(theirs(*setting, SAMPLES))
        if all(score <= max(AS_GOOD, own) for score, own in zip(scores[:2], ours[:2], strict=True)):
            break
    n = 4 * teacher.cost.batch_size
    fast, slow = in_turns(3, partial(student.sample, n, 1), partial(theirs, *setting, n))
    header("At equal quality or better", *Judges.COLUMNS, "Samples/s", "Ratio")
    row("The student", *ours, spread([n / each for each in fast]), median(slow) / median(fast))
    row("`flow-matching`, {1} {0} steps".format(*setting), *scores, spread([n / each for each in slow]), "")


def scratch(study, arguments):
    model = fmrun.load(study.run("meanflow", *study.training, "objective=meanflow"))
    header("MeanFlow's NFE", *Judges.COLUMNS)
    for nfe in 1, 2, 4:
        row(nfe, *study.multiples(model.sample(SAMPLES, nfe)))


def main():
    benchmarks = {"ways": ways, "speed": speed, "scratch": scratch}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="+", choices=benchmarks)
    parser.add_argument("dataset")
    parser.add_argument("path")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    arguments = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as temporary:
        study = Study(arguments.dataset, arguments.path, arguments.keep or Path(temporary))
        for name in arguments.benchmarks:
            benchmarks[name](study, arguments)


if __name__ == "__main__":
    main()

"""Time to TorchCFM's quality on pictures: python -m benchmarks.race DATASET PATH [STEPS...].

Each side uses its own recipe, and 20 network passes a sample. fmrun's whole process is timed for each budget.
The peer's time is its median step, measured now, times the steps of the full run that `benchmarks.rival` caches.
A run counts if neither distance is above the peer's, and it has 95% of the peer's recall.
"""

import sys
import tempfile
from statistics import median

import fmrun
from benchmarks import rival
from benchmarks.harness import FMRUN, execute, header, row, spread
from benchmarks.quality import Judges
from benchmarks.training import REDUCED, peer_steps
from fmrun.files import cache_folder
from fmrun.hardware import keep_freed_memory

PEER_WEIGHT, LEAST_RECALL = 1.5, 0.95


def is_as_good(ours, theirs):
    distances = ours.classifier <= theirs.classifier and ours.dinov2 <= theirs.dinov2
    return distances and ours.recall >= LEAST_RECALL * theirs.recall


def main(name, path, *budgets):
    keep_freed_memory()
    data = rival.read(name, path)
    path = path or cache_folder() / "downloads" / name  # a cold cache must not mean a download
    judge = Judges(data)
    targets = [judge(rival.samples(data, weight)) for weight in (1, PEER_WEIGHT)]
    totals, length = [], len(rival.schedule(data))
    header(name, "Seconds", *Judges.COLUMNS, "Sooner than the peer", "Than the guided peer", "Peak MB")
    for precision in ["float32", *["bfloat16"] * REDUCED]:
        steps, memory = peer_steps("small", data.x.shape[1:], rival.BATCH_SIZE, 16, precision)
        totals.append(median(steps) * length)
        scores = targets[0] if precision == "float32" else [""] * len(Judges.COLUMNS)
        row(f"TorchCFM, {precision}", spread(steps, length), *scores, "", "", round(memory))
    row("TorchCFM, autoguided", "", *targets[1], "", "", "")
    with tempfile.TemporaryDirectory() as folder:
        caches = {"FMRUN_CACHE": f"{folder}/cache", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        for number, budget in enumerate(budgets or ("850", "1000", "1450", "1800")):
            words = [f"dataset={name}", f"dataset.path={path}", f"steps={budget}", f"out={folder}/{number}"]
            finished, model = execute([*FMRUN, "train", *words], caches), fmrun.load(f"{folder}/{number}")
            sooner = " and ".join(f"{total / finished.seconds:.1f}" for total in totals)
            for weight, nfe in (1, rival.PASSES), ("auto", rival.PASSES // 2):
                scores = judge(model.sample(rival.SAMPLES, nfe, autoguidance=weight))
                leads = [sooner if is_as_good(scores, target) else "not as good" for target in targets]
                title = f"fmrun steps={budget}, " + (
                    "autoguided" if weight != 1 else f"{'warm' if number else 'cold'} caches"
                )
                row(title, finished.seconds, *scores, *leads, round(finished.megabytes))


if __name__ == "__main__":
    main(*sys.argv[1:])

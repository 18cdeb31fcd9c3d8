"""Time to TorchCFM's quality on pictures: python -m benchmarks.race DATASET PATH [STEPS...].

Each side uses its own recipe. fmrun's whole process is timed for each budget, where `null` is its default.
The peer's time is its median step, measured now,
 times the steps of the full run that `benchmarks.rival` makes once and caches.
"""

import sys
import tempfile
from statistics import median

import fmrun
from benchmarks import rival
from benchmarks.harness import FMRUN, execute, header, row, spread
from benchmarks.quality import Scorer
from benchmarks.training import peer_steps
from fmrun.files import cache_folder
from fmrun.hardware import keep_freed_memory


def main(name, path, *budgets):
    keep_freed_memory()
    data = rival.read(name, path)
    path = path or cache_folder() / "downloads" / name  # a cold cache must not mean a download
    score = Scorer(data)
    target, precision, recall = score(rival.samples(data))
    steps, memory = peer_steps("small", data.x.shape[1:], rival.BATCH_SIZE, 16, "float32")
    total = median(steps) * len(rival.schedule(data))
    header(name, "Seconds", "Sooner", "Fréchet distance", "Precision", "Recall", "Peak MB")
    row("TorchCFM", spread(steps, len(rival.schedule(data))), "", target, precision, recall, round(memory))
    with tempfile.TemporaryDirectory() as folder:
        caches = {"FMRUN_CACHE": f"{folder}/cache", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        for number, budget in enumerate(budgets or ("1000", "1000", "null")):
            words = [f"dataset={name}", f"dataset.path={path}", f"steps={budget}", f"out={folder}/{number}"]
            finished = execute([*FMRUN, "train", *words], caches)
            scores = score(fmrun.load(f"{folder}/{number}").sample(rival.SAMPLES, rival.NFE, solver="midpoint"))
            title = f"fmrun steps={budget}, {'warm' if number else 'cold'} caches"
            sooner = total / finished.seconds if scores[0] <= target else "not as good"
            row(title, finished.seconds, sooner, *scores, round(finished.megabytes))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time to TorchCFM's quality on pictures: python -m benchmarks.race DATASET PATH [STEPS...].

Each side uses its own recipe. fmrun's whole process is timed for each budget, where `null` is its default.
The peer's time is its median step, measured now, times the steps of the full run that `benchmarks.rival` caches.
"""

import sys
import tempfile
from statistics import median

import torch

import fmrun
from benchmarks import rival
from benchmarks.harness import FMRUN, execute, header, row, spread
from benchmarks.quality import Scorer
from benchmarks.training import REDUCED, peer_steps
from fmrun.files import cache_folder
from fmrun.hardware import default_device, keep_freed_memory
from fmrun.metrics.distances import frechet_distance
from fmrun.metrics.features import load_extractor
from fmrun.modalities import scoring_of

DETAIL_SAMPLES, DETAIL_SIDE = 500, 84


def detail_scorer(data):
    """A second opinion from DINOv2, which minds texture and edges more than the classifier does."""
    embed = load_extractor("dinov2-small", scoring_of(data), resolution=DETAIL_SIDE, device=default_device())
    real = embed(torch.from_numpy(data.x[data.shuffled()[:DETAIL_SAMPLES]]))
    return lambda images: frechet_distance(embed(torch.from_numpy(images[:DETAIL_SAMPLES])), real)


def main(name, path, *budgets):
    keep_freed_memory()
    data = rival.read(name, path)
    path = path or cache_folder() / "downloads" / name  # a cold cache must not mean a download
    classify, detail = Scorer(data), detail_scorer(data)

    def score(images):
        return *classify(images), detail(images)

    target, *others = score(rival.samples(data))
    totals, length = [], len(rival.schedule(data))
    header(name, "Seconds", "Sooner", "Fréchet distance", "Precision", "Recall", "On DINOv2", "Peak MB")
    for precision in ["float32", *["bfloat16"] * REDUCED]:
        steps, memory = peer_steps("small", data.x.shape[1:], rival.BATCH_SIZE, 16, precision)
        totals.append(median(steps) * length)
        scores = (target, *others) if precision == "float32" else [""] * 4
        row(f"TorchCFM, {precision}", spread(steps, length), "", *scores, round(memory))
    with tempfile.TemporaryDirectory() as folder:
        caches = {"FMRUN_CACHE": f"{folder}/cache", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        for number, budget in enumerate(budgets or ("null", "null", "2000", "1500")):
            words = [f"dataset={name}", f"dataset.path={path}", f"steps={budget}", f"out={folder}/{number}"]
            finished = execute([*FMRUN, "train", *words], caches)
            scores = score(fmrun.load(f"{folder}/{number}").sample(rival.SAMPLES, rival.NFE, solver="midpoint"))
            title = f"fmrun steps={budget}, {'warm' if number else 'cold'} caches"
            sooner = " and ".join(f"{total / finished.seconds:.1f}" for total in totals)
            row(
                title,
                finished.seconds,
                sooner if scores[0] <= target else "not as good",
                *scores,
                round(finished.megabytes),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

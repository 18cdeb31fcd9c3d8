"""Models that are given a picture or a partner, against the truth.

python -m benchmarks.pairs garments OUT PATH [SETTING...]   4x super-resolution of Fashion-MNIST, within 90 seconds
python -m benchmarks.pairs photos OUT PATH [SETTING...]     the same of a folder, such as CIFAR-10's, against bicubic
python -m benchmarks.pairs gaussian OUT                     inpainting, trained and not, where the answer is known
python -m benchmarks.pairs rotation OUT                     a paired quarter turn on each path

The settings go to `fmrun train`. A run that OUT already holds is measured again.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import header, row
from benchmarks.quality import DETAIL_SAMPLES, DETAIL_SIDE, Scorer
from benchmarks.runs import trained
from fmrun.evaluation.paired import picture_scores
from fmrun.metrics.distances import frechet_distance
from fmrun.metrics.features import load_extractor
from fmrun.modalities import scoring_of

FACTOR, NFE = 4, 8


def block_means(x):
    n, height, width, channels = x.shape
    return x.reshape(n, height // FACTOR, FACTOR, width // FACTOR, FACTOR, channels).mean((2, 4))


def bicubic(small):
    size = (FACTOR * small.shape[2], FACTOR * small.shape[1])
    pictures = (Image.fromarray(each.squeeze()).resize(size, Image.Resampling.BICUBIC) for each in small)
    return np.stack([np.atleast_3d(picture) for picture in pictures])


def super_resolution(out, words, cases):
    """On held-out pictures. DINOv2's distance is to as many others, and so few inflate it: see the truth's."""
    model = trained(out, "condition=lowres", f"condition.factor={FACTOR}", *words)
    data = model.data
    truth, others = np.split(data.x[data.shuffled(held_out=True)[: 2 * cases]], 2)
    small = block_means(truth).round().astype(np.uint8)
    classifier = Scorer(data).classifier
    embed = load_extractor("dinov2-small", scoring_of(data), resolution=DETAIL_SIDE)
    classes, real = classifier.predict(torch.from_numpy(truth)), embed(torch.from_numpy(others))

    counts = DETAIL_SAMPLES, cases
    shrunk = "Shrunk again: mean and greatest error, in levels"
    header("Pictures", "Keep their class", *(f"DINOv2 on {n:,}" for n in counts), "PSNR", "SSIM", shrunk)
    sets = {"fmrun": model.sample(nfe=NFE, given=small)}
    sets["Autoguided"] = model.sample(nfe=NFE, given=small, autoguidance="auto")
    for name, x in (sets | {"Bicubic": bicubic(small), "Truth": truth}).items():
        errors, x = abs(block_means(x) - small), torch.from_numpy(x)
        kept, scores = (classifier.predict(x) == classes).float().mean(), picture_scores(x, torch.from_numpy(truth))
        features = embed(x)
        distances = (round(frechet_distance(features[:n], real[:n])) for n in counts)
        row(name, f"{kept:.1%}", *distances, *scores.values(), f"{errors.mean():.2f}, {errors.max():.2f}")


def garments(folder, path, *words):
    data = ["dataset=fashion_mnist", *[f"dataset.path={path}"] * bool(path)]
    super_resolution(folder / "run", [*data, *(words or ["minutes=1.25"])], cases=1000)


def photos(folder, path, *words):
    super_resolution(folder / "run", ["dataset=folder", f"dataset.path={path}", *words], cases=2500)


def gaussian(folder, draws=4000):
    """Smooth normal vectors and fields, with their second halves hidden. Errors are the worst of any hidden value."""
    random = np.random.default_rng(0)
    header("Shape", "Route", "Error of the mean, in true deviations", "Variance over the true one", "Known values kept")
    for shape in (2,), (6,), (1, 4, 4):
        places = np.indices(shape).reshape(len(shape), -1).T
        covariance = np.exp(-np.linalg.norm(places[:, None] - places, axis=2) / 3)
        size, half = len(places), len(places) // 2
        x = random.multivariate_normal(np.zeros(size), covariance, 20_001)
        np.save(folder / "x.npy", x[1:].reshape(-1, *shape))
        case = np.where(np.arange(size) < half, x[0] + 1, np.nan)
        weights = np.linalg.solve(covariance[:half, :half], covariance[:half, half:])
        mean, variance = case[:half] @ weights, np.diag(covariance[half:, half:] - covariance[half:, :half] @ weights)
        for route, condition in ("Trained", "mask"), ("Not trained", "none"):
            data = ["dataset=array", f"dataset.path={folder}/x.npy", "architecture=auto"]
            model = trained(folder / f"{size}-{condition}", *data, f"condition={condition}")
            drawn = model.sample(draws, given=case.reshape(shape)).reshape(draws, -1)
            error, ratios = abs(drawn[:, half:].mean(0) - mean) / variance**0.5, drawn[:, half:].var(0) / variance
            kept = (drawn[:, :half] == case[:half]).all()
            row(shape, route, float(error.max()), f"{ratios.min():.2f} to {ratios.max():.2f}", kept)


def rotation(folder):
    """Both ends are standard normal, so OT would leave every point where it is."""
    before, turn = np.random.default_rng(0).normal(size=(5000, 2)), np.array([[0, 1], [-1, 0]])
    for name, x in {"before": before[:4000], "after": before[:4000] @ turn, "fresh": before[4000:]}.items():
        np.save(folder / f"{name}.npy", x)
    ends = ["dataset=array", f"dataset.path={folder}/after.npy", "source=array", f"source.path={folder}/before.npy"]
    header("Coupling", "Path", "Distance of fresh points from their partners: mean", "99th percentile")
    for coupling, path in *(("paired", path) for path in ("linear", "trig", "vp", "bridge")), ("ot", "linear"):
        out = folder / f"{coupling}-{path}"
        chain = ["then=[sample]", f"sample.start={folder}/fresh.npy"]
        trained(out, *ends, f"coupling={coupling}", f"interpolant={path}", *chain)
        errors = np.linalg.norm(np.load(out / "1-sample/samples.npz")["arr_0"] - before[4000:] @ turn, axis=1)
        row(coupling, path, float(errors.mean()), float(np.quantile(errors, 0.99)))


if __name__ == "__main__":
    name, out, *rest = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    {measure.__name__: measure for measure in (garments, photos, gaussian, rotation)}[name](Path(out), *rest)

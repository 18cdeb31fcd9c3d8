"""Signals and clips from `fmrun train`, measured apart from `fmrun eval`.

python -m benchmarks.series waves OUT [SETTING...]               sums of two sines
python -m benchmarks.series speech OUT FOLDER [SETTING...]       stretches of a folder's WAV files
python -m benchmarks.series garments OUT PATH [SETTING...]       GIFs of a moving garment. PATH is Fashion-MNIST's

The settings go to `fmrun train`. A run that OUT already holds is measured again.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage, signal
from scipy.io import wavfile
from scipy.stats import ks_2samp

from benchmarks.classifier import train_classifier
from benchmarks.harness import header, row
from benchmarks.runs import trained
from fmrun.data.builtin.public import fashion_mnist

COUNT, WAVE_LENGTH, SPEECH_LENGTH = 1000, 128, 256
CLIPS, FRAMES, SIDE, GARMENT_SIDE, DRAWN_CLIPS = 6000, 8, 24, 16, 200


def trained_on_array(out, x, settings):
    out.mkdir(parents=True, exist_ok=True)
    np.save(out / "x.npy", x.astype(np.float32))
    return trained(out / "run", "dataset=array", f"dataset.path={out}/x.npy", *settings)


def waves(out, *settings):
    """Each channel has a sine of 1 to 3 cycles, and one of 3 to 6 that is half as strong."""
    random, time = np.random.default_rng(0), np.arange(WAVE_LENGTH) / WAVE_LENGTH

    def sine(fewest, most):
        cycles, phase, size = (random.uniform(*span, (5000, 2, 1)) for span in ((fewest, most), (0, 1), (0.5, 1.5)))
        return size * np.sin(2 * np.pi * (cycles * time + phase))

    model = trained_on_array(Path(out), sine(1, 3) + sine(3, 6) / 2, settings)
    real = model.data.x[model.data.test]
    header("Samples over real waves", "Deviation", "First differences", "Second differences")
    for name, weight in ("RMS", 1), ("Autoguided", "auto"):
        drawn = model.sample(COUNT, autoguidance=weight)
        row(name, *(float(np.diff(drawn, order).std() / np.diff(real, order).std()) for order in range(3)))


def speech(out, folder, *settings):
    recordings = [wavfile.read(path)[1] for path in sorted(Path(folder).glob("*.wav"))]
    cut = [each[: len(each) // SPEECH_LENGTH * SPEECH_LENGTH].reshape(-1, 1, SPEECH_LENGTH) for each in recordings]
    model = trained_on_array(Path(out), np.concatenate(cut) / 2**15, settings)
    data = model.data
    real = data.x[data.test]

    def decibels(x):
        return 10 * np.log10(signal.welch(x[:, 0], nperseg=128, detrend=False)[1] + 1e-12)

    def mean_spectrum(x):
        return 10 * np.log10((10 ** (decibels(x) / 10)).mean(0))

    print(f"{len(data.x):,} stretches, whose mean spectrum spans {np.ptp(mean_spectrum(real)):.0f} dB")
    header("Against held-out speech", "Spectrum: RMS gap, dB", "Largest", "Median spectrum: RMS gap", "Loudness: KS")
    sets = {"Samples": model.sample(2 * COUNT), "Autoguided": model.sample(2 * COUNT, autoguidance="auto")}
    for name, x in (sets | {"Training data": data.x[data.shuffled()[: 2 * COUNT]]}).items():
        gap, typical = mean_spectrum(x) - mean_spectrum(real), np.median(decibels(x), 0) - np.median(decibels(real), 0)
        loudness = ks_2samp(x.std((1, 2)), real.std((1, 2))).statistic
        row(name, *map(float, (np.mean(gap**2) ** 0.5, np.abs(gap).max(), np.mean(typical**2) ** 0.5, loudness)))


def moving(picture, random):
    """The garment, shrunk, at a steady speed along a straight line that stays inside the frame."""
    canvas, room = np.zeros((SIDE, SIDE)), SIDE - GARMENT_SIDE
    canvas[:GARMENT_SIDE, :GARMENT_SIDE] = Image.fromarray(picture[..., 0]).resize((GARMENT_SIDE,) * 2)
    while np.linalg.norm(np.subtract(*(ends := random.uniform(0, room, (2, 2))))) < room / 2:
        pass
    return [ndimage.shift(canvas, place, order=1).round().astype(np.uint8) for place in np.linspace(*ends, FRAMES)]


def write_gifs(folder, data):
    random = np.random.default_rng(0)
    for index in data.shuffled()[:CLIPS]:
        first, *rest = map(Image.fromarray, moving(data.x[index], random))
        (subfolder := folder / str(data.labels[index])).mkdir(parents=True, exist_ok=True)
        first.save(subfolder / f"{index}.gif", save_all=True, append_images=rest, duration=100)


def garments(out, path, *settings):
    out, source = Path(out), fashion_mnist(path or None)
    if not (out / "gifs").exists():
        write_gifs(out / "gifs", source)
    words = ["dataset=folder", f"dataset.path={out}/gifs", f"dataset.frames={FRAMES}", "condition=class"]
    model = trained(out / "run", *words, *settings)
    data = model.data
    frames = data.x[data.train].reshape(-1, SIDE, SIDE, 1)
    judge = train_classifier(frames, data.labels[data.train].repeat(FRAMES), f"moving-{data.fingerprint}")
    asked, real = np.arange(DRAWN_CLIPS) % 10, data.x[data.test]
    sets = {"Held-out clips": (real, data.labels[data.test])}
    sets["The same, frames shuffled"] = np.random.default_rng(0).permutation(real, axis=1), data.labels[data.test]
    for guidance in 1, 2:
        drawn = model.sample(DRAWN_CLIPS, 16, label=list(map(str, range(10))), guidance=guidance)
        sets[f"Samples, guidance {guidance}"] = drawn, asked
    sets["Autoguidance 1.5"] = model.sample(DRAWN_CLIPS, 16, label=list(map(str, range(10))), autoguidance=1.5), asked
    header(
        "Clips",
        "Frames of the right class",
        "Of the clip's usual class",
        "Speed, px",
        "Acceleration, px",
        "Change of shape",
    )
    for name, (clips, labels) in sets.items():
        seen = judge.predict(torch.from_numpy(clips).flatten(0, 1)).view(-1, FRAMES)
        right, steady = (
            (seen == other[:, None]).float().mean() for other in (torch.tensor(labels), seen.mode().values)
        )
        row(name, f"{right:.1%}", f"{steady:.1%}", *motion(clips[..., 0].astype(float)))


def motion(clips):
    """The centroid's step and its change per frame; and the RMS gap between the first frame, moved, and the last."""
    centres = np.array([[ndimage.center_of_mass(frame) for frame in clip] for clip in clips])
    speed, acceleration = (np.linalg.norm(np.diff(centres, order, axis=1), axis=2).mean() for order in (1, 2))
    changes = [
        ndimage.shift(clip[0], path[-1] - path[0], order=1) - clip[-1]
        for clip, path in zip(clips, centres, strict=True)
    ]
    return float(speed), float(acceleration), float(np.std(changes))


if __name__ == "__main__":
    {"waves": waves, "speech": speech, "garments": garments}[sys.argv[1]](*sys.argv[2:])

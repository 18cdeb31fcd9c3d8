"""FID and KID beside torch-fidelity's own command: python -m benchmarks.fidelity [INCEPTION_WEIGHTS].

Without a file, both use the same seeded random weights. Fails unless they agree to 1e-3 relative.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from fmrun.data.codecs import Pixels
from fmrun.data.dataset import Dataset
from fmrun.metrics.features import load_extractor
from fmrun.metrics.scorer import Scorer
from fmrun.modalities import scoring_of

COUNT = 32


def write_seeded_weights(path: Path) -> Path:
    torch.manual_seed(0)
    with patch("torch.load"), patch.object(FeatureExtractorInceptionV3, "load_state_dict"):
        network = FeatureExtractorInceptionV3("seeded", ["2048"], feature_extractor_weights_path="none")
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.mul_(6**0.5)  # He's scale, at which the picture still matters in the last layer
    torch.save(network.state_dict(), path)
    return path


def fmrun_scores(samples: np.ndarray, real: np.ndarray, weights: Path) -> list[float]:
    data = Dataset(real, np.arange(COUNT), np.arange(0), Pixels([127.5], [127.5]), "random pictures")
    extractor = load_extractor("inception", scoring_of(data), weights=str(weights))
    scorer = Scorer(scoring_of(data), extractor, COUNT, 0)
    frechet, kernel, *_ = scorer.quality(scorer.embed(torch.from_numpy(samples))).values.values()
    return [frechet, kernel]


def fidelity_scores(samples: np.ndarray, real: np.ndarray, weights: Path, folder: Path) -> list[float]:
    command = [
        sys.executable,
        "-m",
        "torch_fidelity.fidelity",
        "--cpu",
        "--fid",
        "--kid",
        "--json",
        "--silent",
    ]
    command += ["--no-cache", f"--kid-subset-size={COUNT}", f"--feature-extractor-weights-path={weights}"]
    for name, images in (("input1", samples), ("input2", real)):
        (folder / name).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(folder / name / f"{index}.png")
        command.append(f"--{name}={folder / name}")
    scores = json.loads(subprocess.check_output(command))
    return [scores["frechet_inception_distance"], scores["kernel_inception_distance_mean"]]


def main(folder: Path) -> None:
    os.environ["FMRUN_CACHE"] = str(folder)
    weights = Path(sys.argv[1]) if sys.argv[1:] else write_seeded_weights(folder / "seeded.pth")
    real, noise = np.random.default_rng(0).integers(256, size=(2, COUNT, 32, 32, 3), dtype=np.uint8)
    samples = np.sort(noise, axis=1)
    ours, theirs = fmrun_scores(samples, real, weights), fidelity_scores(samples, real, weights, folder)
    for name, a, b in zip(("Frechet", "kernel"), ours, theirs, strict=True):
        print(f"{name}: fmrun {a:.7g}, torch-fidelity {b:.7g}, relative difference {abs(a / b - 1):.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

"""A five-point DINOv2 curve: `fmrun eval` beside a plain script on torchmetrics, both with nothing cached.

python -m benchmarks.evaluation RUN N RESOLUTION
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import fmrun
from benchmarks.harness import FMRUN, execute, header, row
from fmrun.files import read_json

NFES = [1, 2, 4, 8, 32]


class Features(torch.nn.Module):
    num_features = 384

    def __init__(self, resolution):
        from transformers import AutoImageProcessor, AutoModel

        super().__init__()
        self.network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        # DINOv2's own code resizes its 37 x 37 positions like this, and transformers by size.
        positions, scale = self.network.embeddings.position_embeddings, (resolution // 14 + 0.1) / 37
        grid = F.interpolate(positions[:, 1:].mT.unflatten(2, (37, 37)), scale_factor=scale, mode="bicubic")
        positions.data = torch.cat([positions[:, :1], grid.flatten(2).mT], 1)
        size = {"height": resolution, "width": resolution}
        self.processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small", size=size, do_center_crop=False)

    def forward(self, images):
        return self.network(**self.processor(images.expand(-1, 3, -1, -1), return_tensors="pt")).pooler_output


@torch.no_grad()
def plain(run, n, resolution):
    """The same samples and reference, with the real features kept between points."""
    from torchmetrics.image.fid import FrechetInceptionDistance

    model = fmrun.load(run)
    metric = FrechetInceptionDistance(Features(resolution), reset_real_features=False)
    rows = np.random.RandomState(0).permutation(model.data.train)[:n]
    for batch in torch.from_numpy(model.data.x[rows]).permute(0, 3, 1, 2).split(50):
        metric.update(batch, real=True)
    for nfe in NFES:
        for batch in torch.from_numpy(model.sample(n, nfe)).permute(0, 3, 1, 2).split(50):
            metric.update(batch, real=False)
        yield float(metric.compute())
        metric.reset()


def main(run, n, resolution):
    with tempfile.TemporaryDirectory() as folder:
        words = [f"ckpt={run}", f"n={n}", f"resolution={resolution}", f"nfe={NFES}", "features=dinov2-small"]
        ours = execute([*FMRUN, "eval", *words, "geometry=false", f"out={folder}/out"], {"FMRUN_CACHE": folder})
        scores = [line["fd_dinov2_small"] for line in read_json(Path(folder, "out/eval.json"))["rows"]]
    theirs = execute([sys.executable, "-m", "benchmarks.evaluation", "plain", run, n, resolution])
    gap = np.abs(np.array(scores) / json.loads(theirs.output) - 1).max()
    header("Five-point curve", "fmrun, s", "Plain script, s", "Ratio", "Largest gap in scores", "Peak MB, both")
    memory = f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}"
    row(f"n={n}, {resolution} px", ours.seconds, theirs.seconds, theirs.seconds / ours.seconds, f"{gap:.2%}", memory)


if __name__ == "__main__":
    if sys.argv[1] == "plain":
        print(json.dumps(list(plain(sys.argv[2], *map(int, sys.argv[3:])))))
    else:
        main(*sys.argv[1:])

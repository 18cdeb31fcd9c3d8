"""PSNR, SSIM and RMSE of samples against their ground truth, as in inpainting, and the diversity between them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.grids import channels_first
from fmrun.flow.sampler import Sampler
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.suites import Scores
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline, Solved
from fmrun.world import World

MOST_CASES, MOST_VALUES = 256, 2**24
HIGHEST_PSNR = 100.0  # in place of a perfect picture's infinity
SSIM_SIGMA, SSIM_REACH = 1.5, 3.5  # its window's deviation in pixels, and its radius in deviations


@dataclass(frozen=True)
class PairedMetrics:
    """Two samples are drawn for each case. `raw` gives the units of `rmse` and `diversity`."""

    model: Model
    raw: Extractor
    n: int

    def add_to(self, scores: Scores, pipeline: Pipeline, sampler: Sampler, world: World) -> None:
        data, most = self.model.data, min(self.n, MOST_CASES, pipeline.starts.count // 2)
        rows = data.shuffled(held_out=True)[: min(most, 1 + MOST_VALUES // data.x[0].size)]
        if not len(rows):
            scores.findings.append("Samples aren't compared with the truth, since no example is held out.")
            return

        def collect(batch: Solved) -> Tensor:
            return batch.samples

        pipeline = pipeline.under(self.model.conditioning.of_rows(rows))
        first, second = torch.cat(list(pipeline.run(sampler, range(2 * len(rows)), collect, world))).chunk(2)
        truth = torch.from_numpy(data.x[rows])
        found = picture_scores(first, truth) if truth.ndim == 4 else {}
        found |= {"rmse": self.distance(first, truth), "diversity": self.distance(first, second)}
        scores.values.update(found)
        scores.findings.append(
            f"On {len(rows)} held-out cases, a sample differs from the truth by {found['rmse']:.3g} (RMSE), and from "
            f"another sample by {found['diversity']:.3g}. These are equal if the model is as unsure as it should be."
        )

    def distance(self, first: Tensor, second: Tensor) -> Estimate:
        return mean_of((self.raw(first) - self.raw(second)).square().mean(1)).root()


def picture_scores(samples: Tensor, truth: Tensor) -> dict[str, Estimate]:
    """PSNR and SSIM, as means over pictures. The range of a field is that of the true ones."""
    from torchmetrics.functional import image  # slow to import

    span = 255.0 if truth.dtype == torch.uint8 else float(truth.max() - truth.min()) or 1.0
    x, y = channels_first(samples).double(), channels_first(truth).double()
    psnr = image.peak_signal_noise_ratio(x, y, data_range=span, reduction="none", dim=(1, 2, 3))
    found = {"psnr": mean_of(psnr.clamp(max=HIGHEST_PSNR))}
    if (radius := (min(x.shape[2:]) - 1) // 2) >= 1:
        sigma = min(SSIM_SIGMA, radius / SSIM_REACH)  # the window must fit in the picture
        ssim = image.structural_similarity_index_measure(x, y, sigma=sigma, data_range=span, reduction="none")
        assert isinstance(ssim, Tensor)
        found["ssim"] = mean_of(ssim)
    return found


def mean_of(values: Tensor) -> Estimate:
    return Estimate.from_influence(float(values.mean()), np.atleast_1d(values.numpy()))

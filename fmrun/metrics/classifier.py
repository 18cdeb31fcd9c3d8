"""A classifier two-sample test, or C2ST (Lopez-Paz and Oquab 2017), by boosted trees.

Trees spot the smallest flaw, such as a fraction in a column of whole numbers, so their AUC is 1 for poor and fair
models alike. Noise added to both sets hides small faults before large ones. The mean AUC over several levels of it is
still 0.5 for real data, and goes on ranking models that are all told apart at a glance.
"""

import math
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from fmrun.metrics.columns import column_errors
from fmrun.metrics.estimate import Estimate, area_under_curve
from fmrun.metrics.vectors import TOLERANCE, noise_like, sketch

NOISE = (0.1, 0.4, 1.2)  # times the fourth root of the dimension, which is how the evidence in an example grows
TREES, LEAVES, LEARNING_RATE = 20, 8, 0.3
COLUMNS, AXES, SKETCH = 16, 6, 256
PROTOCOL = {"noise": [TOLERANCE, *NOISE], "trees": TREES, "leaves": LEAVES, "columns": COLUMNS, "axes": AXES}


def two_sample_test(x: Tensor, y: Tensor, seed: int = 0) -> tuple[Estimate, Estimate]:
    """The mean AUC over the levels of noise, and the AUC at the least. Columns should have a spread of about 1."""
    random = np.random.default_rng(seed)
    pooled = torch.cat([x, y])
    pooled += TOLERANCE * noise_like(pooled, random)
    is_sample = np.arange(len(pooled)) < len(x)
    half = np.concatenate([random.permutation(len(z)) % 2 == 0 for z in (x, y)])
    folds = [(half, ~half), (~half, half)]
    # Columns are chosen on the rows that the trees learn from, and the axes without knowing which row is which.
    columns = [_most_different_columns(pooled[torch.from_numpy(train)], is_sample[train]) for train, _ in folds]
    components = _principal_components(sketch(pooled, SKETCH))

    areas = []
    for level in (0.0, *(share * components.shape[1] ** 0.25 for share in NOISE)):
        summary = _summarise(components + level * noise_like(components, random))
        halves = []
        for (train, test), chosen in zip(folds, columns, strict=True):
            seen = pooled[:, chosen]
            inputs = torch.cat([seen + level * noise_like(seen, random), summary], 1).numpy()
            logits = _boosted_trees(inputs[train], is_sample[train], inputs[test])
            halves.append(area_under_curve(logits[~is_sample[test]], logits[is_sample[test]]))
        # Each half is the other's training set, so their errors don't average out as independent ones would.
        areas.append(Estimate.mean(halves, independent=1))
    # The levels share their examples but not their noise.
    error = fmean(area.error for area in areas) / math.sqrt(2)
    return Estimate(fmean(areas), error), areas[0]


def _most_different_columns(x: Tensor, is_sample: np.ndarray) -> Tensor:
    if x.shape[1] <= COLUMNS:
        return torch.arange(x.shape[1])
    return column_errors(x[is_sample], x[~is_sample]).topk(COLUMNS).indices


def _principal_components(x: Tensor) -> Tensor:
    centred = (x - x.mean(0)).double()
    return (centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)).float()


def _summarise(components: Tensor) -> Tensor:
    """The leading components, and the length in each octave of the others from both ends.

    Trees cut one column at a time, and would miss blur, noise and broken correlations that are spread over many.
    """
    rest = components[:, AXES:]
    cuts = [2**power for power in range(int(math.log2(max(rest.shape[1], 1))))]
    bands = rest.tensor_split(sorted({*cuts[2:], *(rest.shape[1] - cut for cut in cuts[::2])}), 1)
    lengths = [band.norm(dim=1, keepdim=True) for band in (*bands, components) if band.shape[1]]
    return torch.cat([components[:, :AXES], *lengths], 1)


def _boosted_trees(inputs: np.ndarray, is_sample: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    trees = HistGradientBoostingClassifier(
        learning_rate=LEARNING_RATE,
        max_iter=TREES,
        max_leaf_nodes=LEAVES,
        min_samples_leaf=min(20, max(1, len(inputs) // 10)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )
    return trees.fit(inputs, is_sample).decision_function(unseen)

"""The nearest few among up to millions of vectors, exactly."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

MOST_DIMENSIONS_FOR_A_TREE = 8
GROUP, SPARE_GROUPS = 64, 2
QUERIES, EXAMPLES = 128, 64 * GROUP  # at a time, so that their products stay in the processor's cache


class Search:
    """In many dimensions, matrix products find the groups of examples that hold the nearest. Only those are measured.

    That is several times quicker than keeping the best of each query in a heap.
    """

    def __init__(self, examples: np.ndarray) -> None:
        self.examples = torch.from_numpy(examples)

    def __call__(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and indices, (queries, count), nearest first."""
        if self.examples.shape[1] <= MOST_DIMENSIONS_FOR_A_TREE:
            return self.tree.query(queries, count)
        found = [self.nearest(part, count, torch.float32) for part in torch.from_numpy(queries).split(QUERIES)]
        distances, indices = map(torch.cat, zip(*found, strict=True))
        return distances.numpy(), indices.numpy()

    @cached_property
    def tree(self) -> Any:
        """SciPy's is far slower for queries that lie off a curved surface of examples."""
        from sklearn.neighbors import KDTree  # slow to import

        return KDTree(self.examples.numpy(), leaf_size=30)

    @cached_property
    def squared_lengths(self) -> Tensor:
        return torch.cat([part.double().square().sum(1) for part in self.examples.split(EXAMPLES)])

    def nearest(self, queries: Tensor, count: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        least = self.least_in_groups(queries.to(dtype))
        least, groups = least.topk(min(count + SPARE_GROUPS, least.shape[1]), largest=False)
        rows = (GROUP * groups[:, :, None] + torch.arange(GROUP)).flatten(1)
        distances = (self.examples[rows.clamp(max=len(self.examples) - 1)].double() - queries[:, None]).norm(dim=2)
        distances, places = distances.masked_fill(rows >= len(self.examples), torch.inf).topk(count, largest=False)
        indices = rows.gather(1, places)
        if dtype == torch.float32:
            # Rounding may have hidden a nearer example in a group that was passed over.
            length, farthest = queries.double().norm(dim=1), distances[:, -1]
            rounding = queries.shape[1] * torch.finfo(dtype).eps * (2 * length + farthest) ** 2
            unsure = ~(least[:, -1] + length**2 - rounding > farthest**2)
            if unsure.any():
                distances[unsure], indices[unsure] = self.nearest(queries[unsure], count, torch.float64)
        return distances, indices

    def least_in_groups(self, queries: Tensor) -> Tensor:
        """Of squared distances, less the query's squared length."""
        least = []
        for part, lengths in zip(self.examples.split(EXAMPLES), self.squared_lengths.split(EXAMPLES), strict=True):
            squares = torch.addmm(lengths.to(queries), queries, part.to(queries).T, alpha=-2)
            if missing := -len(part) % GROUP:
                squares = F.pad(squares, (0, missing), value=torch.inf)
            least.append(squares.unflatten(1, (-1, GROUP)).amin(2))
        return torch.cat(least, 1)

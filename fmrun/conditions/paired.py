"""A vector that belongs to each example: `c` in an .npz file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.regression import Regression, fit_regression
from fmrun.data.array import read_vectors
from fmrun.data.codecs import Standardize, restore_codec
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond

MOST_VALUES_TO_FIT = 2**22


@dataclass(kw_only=True)
class Paired(Condition):
    scaling: dict[str, Any] | None = None
    regression: dict[str, Any] | None = None  # of the example, in model space
    shape: list[int] | None = None
    modality: Any = field(default=None, repr=False)

    accepts = ("given",)
    is_posterior = needs_request = True

    @property
    def inputs(self) -> dict[str, int]:
        return {"vector_width": len(self.scaling["mean"]) if self.scaling else 1}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        scaling = Standardize.fit(vectors_of(data), data.train)
        rows = data.shuffled()[: 1 + MOST_VALUES_TO_FIT // data.x[0].size]
        x = self.modality.encode(torch.from_numpy(data.x[rows]).to(device)).cpu()
        regression = fit_regression(scaling.encode(torch.from_numpy(vectors_of(data)[rows])), x.flatten(1))
        return {"scaling": scaling.state(), "regression": regression, "shape": list(x.shape[1:])}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        return self.values(vectors_of(data))

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.given is None:
            return None
        is_file = isinstance(request.given, str | Path)
        vectors = read_vectors(Path(request.given)) if is_file else np.asarray(request.given, np.float64)
        require(np.isfinite(vectors).all(), "given= has NaN or infinite values.")
        width = self.inputs["vector_width"]
        return self.values(vectors.reshape(-1, width) if vectors.ndim == 1 and width in (1, len(vectors)) else vectors)

    def values(self, vectors: np.ndarray) -> Values:
        assert self.scaling and self.shape
        width, shape = self.inputs["vector_width"], self.shape
        require(vectors.shape[1:] == (width,), f"Each case must have {width} values, but they are {vectors.shape}.")
        scaling, regression = restore_codec(self.scaling), Regression(self.regression) if self.regression else None

        def lookup(keys: np.ndarray) -> Cond:
            cond = {"vector": scaling.encode(torch.from_numpy(vectors[keys]))}
            if regression:
                cond["offset"], cond["scale"] = (each.reshape(-1, *shape) for each in regression(cond["vector"]))
            return cond

        return Values(lambda i: i % len(vectors), lookup, count=len(vectors))

    def position(self, cond: Cond) -> Tensor:
        return cond["vector"]


def vectors_of(data: Dataset) -> np.ndarray:
    if data.paired is None:
        raise UserError("condition=paired needs a vector for each example: dataset=array, with c in an .npz file.")
    return data.paired

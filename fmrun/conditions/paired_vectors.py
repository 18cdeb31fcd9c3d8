"""A vector that belongs to each example."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.conditions.condition import Request, Values
from fmrun.conditions.regression import Regression, fit_regression
from fmrun.data.array import ARRAY_SUFFIXES, read_paired, read_values
from fmrun.data.codecs import Standardize, restore_codec
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.modalities import Modality

MOST_VALUES_TO_FIT = 2**22


@dataclass
class PairedVectors:
    scaling: dict[str, Any]
    regression: dict[str, Any] | None  # of the example, in model space
    shape: list[int]

    @staticmethod
    def fit(modality: Modality, data: Dataset, partners: np.ndarray, device: torch.device) -> dict[str, Any]:
        vectors = flat(partners)
        scaling = Standardize.fit(vectors, data.train)
        rows = data.shuffled()[: 1 + MOST_VALUES_TO_FIT // data.x[0].size]
        x = modality.encode(torch.from_numpy(data.x[rows]).to(device)).cpu()
        regression = fit_regression(scaling.encode(torch.from_numpy(vectors[rows])), x.flatten(1))
        return {"scaling": scaling.state(), "regression": regression, "shape": list(x.shape[1:])}

    @property
    def inputs(self) -> dict[str, int]:
        return {"vector_width": len(self.scaling["mean"])}

    def of_examples(self, data: Dataset, partners: np.ndarray, device: torch.device) -> Values:
        return self.values(flat(partners))

    def requested(self, request: Request, device: torch.device) -> Values:
        is_file = isinstance(request.given, str | Path)
        vectors = read_vectors(Path(request.given)) if is_file else np.asarray(request.given, np.float64)
        require(np.isfinite(vectors).all(), "given= has NaN or infinite values.")
        width = self.inputs["vector_width"]
        if vectors.ndim > 2:
            vectors = flat(vectors)
        elif vectors.ndim == 1 and width in (1, len(vectors)):
            vectors = vectors.reshape(-1, width)
        return self.values(vectors)

    def values(self, vectors: np.ndarray) -> Values:
        width, shape = self.inputs["vector_width"], self.shape
        require(vectors.shape[1:] == (width,), f"Each case must have {width} values, but they are {vectors.shape}.")
        scaling, regression = restore_codec(self.scaling), Regression(self.regression) if self.regression else None

        def lookup(keys: np.ndarray) -> Cond:
            cond = {"vector": scaling.encode(torch.from_numpy(vectors[keys]))}
            if regression:
                cond["offset"], cond["scale"] = (each.reshape(-1, *shape) for each in regression(cond["vector"]))
            return cond

        return Values(lambda i: i % len(vectors), lookup, count=len(vectors))


def read_vectors(file: Path) -> np.ndarray:
    """`c` of an .npz file, or else the whole of an array or a table."""
    if file.suffix.lower() not in ARRAY_SUFFIXES:
        from fmrun.data.table import read_table  # brings in pyarrow

        return read_table(str(file), holdout=0, label=False, rules=1).x  # every column, as plain numbers
    paired = read_paired(file)
    return read_values(file)[0].astype(np.float64) if paired is None else flat(paired)


def flat(partners: np.ndarray) -> np.ndarray:
    return partners.reshape(len(partners), -1).astype(np.float64)

"""What belongs to each example: `c` in an .npz file, or an array or a folder of its own."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.grids import sides_of
from fmrun.conditions.paired_pictures import PairedPictures
from fmrun.conditions.paired_vectors import PairedVectors
from fmrun.data.array import read_values
from fmrun.data.chunks import checksum
from fmrun.data.dataset import Dataset
from fmrun.data.images.folder import read_folder
from fmrun.data.messages import options_under
from fmrun.data.pairing import require_partners
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.settings.base import absolute


@dataclass(kw_only=True)
class Paired(Condition):
    path: str | None = None
    checksums: dict[str, str] | None = None  # of what `path` held, by the fingerprint of the data that it belonged to
    vectors: dict[str, Any] | None = None  # what it learned, if it is given those
    pictures: dict[str, Any] | None = None
    modality: Any = field(default=None, repr=False)

    accepts, private = ("given",), ("path", "checksums")
    needs_request = True

    def __post_init__(self) -> None:
        self.has_truth = bool(self.pictures)
        self.is_posterior = not (self.pictures and self.modality and self.modality.has_images)

    @cached_property
    def kind(self) -> PairedVectors | PairedPictures:
        if self.pictures:
            return PairedPictures(self.modality, **self.pictures)
        return PairedVectors(**self.vectors or {})

    @property
    def inputs(self) -> dict[str, int]:
        return self.kind.inputs

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        partners = self.partners(data)
        found = {"path": absolute(self.path), "checksums": {data.fingerprint: checksum(partners)}} if self.path else {}
        if partners.ndim > 2 and data.x.ndim > 2:
            return found | {"pictures": PairedPictures.fit(self.modality, data, partners, device)}
        return found | {"vectors": PairedVectors.fit(self.modality, data, partners, device)}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        partners = self.partners(data)
        if self.checksums and (known := self.checksums.get(data.fingerprint)):
            require(checksum(partners) == known, f"The pairs at {self.path} changed since training began.")
        return self.kind.of_examples(data, partners, device)

    def requested(self, request: Request, device: torch.device) -> Values | None:
        return None if request.given is None else self.kind.requested(request, device)

    def position(self, cond: Cond) -> Tensor:
        return cond["channels"].flatten(1) if self.pictures else cond["vector"]

    def partners(self, data: Dataset) -> np.ndarray:
        """As they are stored, with a row for each example."""
        if self.path is None or (self.checksums and data.paired is not None and data.fingerprint not in self.checksums):
            if data.paired is None:
                raise UserError(
                    "condition=paired needs a vector or a picture for each example: c in an .npz file, or "
                    "condition.path, which is an array or a folder with the same file names."
                )
            return data.paired
        path = Path(absolute(self.path))
        with options_under(None):
            if not path.is_dir():
                partners = Dataset(read_values(path)[0], data.train, data.test, data.codec, "")
            else:
                require(data.x.ndim == 4, "condition.path is a folder of pictures, and the dataset's aren't pictures.")
                partners = read_folder(str(path), holdout=0, skip_unreadable=False, size=sides_of(data.x))
        require_partners(data, partners, "condition.path")
        return partners.x

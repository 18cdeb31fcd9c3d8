"""What a kind of data owns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from fmrun.data.array import as_floats
from fmrun.data.codecs import Codec, restore_codec
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.flow.couplings import Costs
from fmrun.flow.flow import Cond, Flow
from fmrun.flow.transport import centred_costs
from fmrun.metrics.scoring import Scoring, standardised
from fmrun.metrics.suites import ArraySuite
from fmrun.modalities.augmentation import LabelledMoves
from fmrun.options import Options

# (x1, cond, uniform) -> (x1, cond), where each call of `uniform` gives a number in [0, 1) per example.
Augmentation = Callable[[Tensor, Cond, Callable[[], Tensor]], tuple[Tensor, Cond]]
# (rows, uniform) -> x1, where uniform(*shape) gives numbers in [0, 1) of that shape per example.
TrainingEncoder = Callable[[Tensor, Callable[..., Tensor]], Tensor]


class Drawn(NamedTuple):
    """Samples in their own units."""

    x: np.ndarray
    names: Sequence[str]  # of each one's condition, if that has a name
    cases: Any  # that the user gave, if any


class Effort(NamedTuple):
    """What a user gives a run, and what it is spent on. Any of the first three may be left open."""

    steps: int | None
    minutes: float | None
    batch_size: int | None
    device: str  # cpu or cuda
    devices: int
    shape: tuple[int, ...]  # of an example in model space
    sized: bool = False  # whether the user named the network's size


class Demands(NamedTuple):
    """Settings of `fmrun train` that a choice can't do without."""

    choice: str  # as it is typed
    needs: dict[str, Any]  # None keeps a setting at its default
    reason: str = ""
    only: Mapping[str, Sequence[str]] = {}  # by group, the built-in choices that it works with


class Cases(NamedTuple):
    """Examples with gaps, which a user gave."""

    size: int
    lookup: Callable[[np.ndarray], Cond]  # by case, what the model's solver is told
    labels: list[str] | None


class Modality(Protocol):
    """Built from its settings, and then again from those and what `fit` returned, which a checkpoint stores.

    For a new one, subclass the built-in kind that is nearest, and change what differs.
    """

    architecture: str  # what architecture=auto means
    usual_count: int  # of samples, when nobody says
    most_drawn: int  # in one picture
    draws_trajectories: bool
    has_empty_values: bool = False  # which are NaN
    has_images: bool = False  # whether its samples are uint8 (H, W, C)
    autoguidance: float = 1.0  # the best known weight, until `fmrun tune` finds one
    keeps_its_scaling: bool = False  # when fine-tuned, which only a scaling that holds any example can
    remark: str = ""  # for whoever has trained on such data
    costs: Costs = staticmethod(centred_costs)  # which OT minimises
    codec_state: dict[str, Any]

    def __init__(self, codec: dict[str, Any] | None = None) -> None:
        self.codec_state = codec or {}

    # Before the data is read.

    @staticmethod
    def demands(dataset: Options) -> Demands | None:
        """If a dataset's settings are enough to tell that it is of this kind."""
        return None

    # Between the data's own units and model space.

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        """Plain values that the model must remember of its training data."""
        return {"codec": data.codec.state()}

    @cached_property
    def codec(self) -> Codec:
        return restore_codec(self.codec_state)

    def encode(self, x: Tensor) -> Tensor:
        return self.codec.encode(x)

    def decode(self, x: Tensor) -> Tensor:
        """Exactly what `fmrun sample` writes."""
        return self.codec.decode(x)

    def own_shape(self, shape: Sequence[int], device: torch.device) -> tuple[int, ...]:
        """That of an example whose shape in model space is given."""
        return tuple(self.decode(torch.zeros(1, *shape, device=device)).shape[1:])

    def log_jacobian(self, x: Tensor, drawn: Tensor | None = None) -> Tensor:
        """log |det d encode / dx| of each example, which takes a log-density to the data's own units.

        `drawn` is passed only if a condition gives some of the example's own coordinates, and marks the others.
        """
        require(
            type(self).encode is Modality.encode,
            f"likelihood needs {type(self).__name__} to define log_jacobian, since it has its own encode.",
        )
        return torch.full((len(x),), self.codec.log_jacobian, dtype=torch.float64)

    def dimensions(self, x: np.ndarray, rows: np.ndarray, coordinates: int) -> float:
        """The divisor of bits per dimension, averaged over x[rows], if this many coordinates are drawn."""
        return coordinates

    def clamp(self, x: Tensor) -> Tensor:
        """To the range that examples have in model space."""
        return x

    def dequantize(self, x: Tensor, uniform: Tensor) -> Tensor:
        """Spread discrete values over their intervals, or their density could be infinite."""
        return x

    def noise(self) -> Modality:
        """The modality in which this one's standard normal source is read and written."""

    def require_starts(self, use: str) -> None:
        """Refuses this use of starting points, if samples don't follow from those."""
        return

    def decode_between(self, other: Modality, x: Tensor, share: float) -> Tensor:
        """A state on the way to the other end of a flow, in units that go `share` of the way to that end's."""
        here, there = self.decode(x), other.decode(x)
        between = torch.lerp(here.double(), there.double(), share)
        return between.to(torch.promote_types(here.dtype, there.dtype))

    # Training.

    def training_examples(self, data: Dataset, device: torch.device) -> tuple[np.ndarray, TrainingEncoder]:
        """An array with a row per example, and what takes its rows to model space."""
        return data.x, lambda rows, uniform: self.encode(rows)

    def specialise(self, flow: Flow) -> Flow:
        """For data whose coordinates aren't all plain numbers."""
        return flow

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        """Training settings that suit this data and effort on its usual network, whose own are under `architecture`."""
        return {}

    def augmentation(self, flip: bool) -> Augmentation | None:
        require(not flip, "flip=true needs pictures. Leave it out.")
        return None

    def labelled_augmentation(self, probability: float) -> LabelledMoves:
        raise UserError("augment= needs pictures. Leave it out.")

    # Other data than the model was trained on.

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        """The `dataset.*` settings under which a file gives examples of this very kind, which have this shape."""
        return {}

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        """Examples of this kind, which have this shape, from an array as a file stores them."""
        return as_floats(x, file)

    def from_table(self, file: Path) -> tuple[np.ndarray, list[str] | None] | None:
        """Examples and any labels from a CSV or Parquet file, if this kind has its own way of reading one."""
        return None

    def cases(self, given: Any) -> Cases | None:
        """Those of given=, if this kind has its own way of filling gaps. Any other is inpainted."""
        return None

    def matching(self, data: Dataset) -> Dataset:
        """The data with its parts in the order that the model knows."""
        return data

    # Samples, in their own units, with the name of each one's condition if it has one.

    def scoring(self, data: Dataset) -> Scoring:
        """How they are compared with this data."""
        return Scoring(data, standardised(data), ArraySuite)

    def write(self, folder: Path, batches: Iterable[Drawn]) -> None:
        """Any files to put beside samples.npz."""
        return

    def for_python(self, drawn: Drawn) -> Any:
        """What `Model.sample` returns."""
        return drawn.x

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None: ...

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None: ...

"""Strings of characters, of unequal lengths."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.data.alphabet import GOES_ON, Alphabet, as_texts
from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.data.sequences import read_lines, tidy, with_classes
from fmrun.errors import UserError, require
from fmrun.files import atomic
from fmrun.hardware import RATES
from fmrun.metrics.scoring import Scoring
from fmrun.metrics.sequences import ExactCopies, SequenceSuite, ngram_extractor
from fmrun.modalities.modality import Cases, Demands, Drawn, Effort, Modality, TrainingEncoder
from fmrun.modalities.signals import Signals
from fmrun.nets.characters import CharacterTransformer
from fmrun.options import Options
from fmrun.plots.saving import frame_times
from fmrun.plots.sequences import MOST_SEQUENCES, animate_sequences, draw_sequences

CONTINUOUS_SETTINGS = (
    "source",
    "coupling",
    "interpolant",
    "target",
    "weighting",
    "penalty",
    "codec",
    "augment",
    "flip",
)
# Widths and depths. A network is taken if the budget and the data have so many positions for each of its weights.
NETWORK_SIZES = ((32, 6), (48, 6), (64, 6), (96, 6), (128, 6), (256, 6), (384, 8), (512, 12))
TRAINED_PER_WEIGHT, STORED_PER_WEIGHT = 40, 0.5
WIDE = (64, 4)  # for a large alphabet, which a narrower token can't tell apart
GPU_BATCH_SIZE = 256


class Sequences(Modality):
    architecture = "transformer"
    usual_count, most_drawn, draws_trajectories = 1000, MOST_SEQUENCES, False
    keeps_its_scaling = True

    @staticmethod
    def demands(dataset: Options) -> Demands | None:
        needs = dict.fromkeys(CONTINUOUS_SETTINGS) | {"precondition": False, "blend": False}
        only = {
            "objective": ("discrete",),
            "condition": ("none", "class"),
            "architecture": ("transformer", "dit", "mmdit", "unet", "resnet", "mlp", "auto"),
        }
        reason = "characters aren't numbers that can move along a path"
        return Demands("dataset=sequences", needs, reason, only) if dataset["name"] == "sequences" else None

    @staticmethod
    def suits(data: Dataset) -> bool:
        return isinstance(data.codec, Alphabet)

    @cached_property
    def codec(self) -> Alphabet:
        return Alphabet(**self.codec_state)

    def dimensions(self, x: np.ndarray, rows: np.ndarray, coordinates: int) -> float:
        """Characters, and the end of each line."""
        return 1 + np.count_nonzero(x[rows]) / len(rows)

    def noise(self) -> Modality:
        return Signals(Standardize(0, 1).state())

    def require_starts(self, use: str) -> None:
        raise UserError(f"{use} doesn't apply to sequences, which come by random jumps and not from where they start.")

    def training_examples(self, data: Dataset, device: torch.device) -> tuple[np.ndarray, TrainingEncoder]:
        return super().training_examples(self.matching(data), device)

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        (tokens, length), recipe = effort.shape, CharacterTransformer.recipe
        batch_size = effort.batch_size or (GPU_BATCH_SIZE if effort.device == "cuda" else recipe.batch_size)
        devices = effort.devices if effort.device == "cuda" else 1  # CPU processes share their cores

        def affords(width: int, depth: int) -> bool:
            weights, trained = 12 * depth * width**2, (effort.steps or recipe.steps) * batch_size * length
            if effort.minutes:
                trained = math.floor(60 * effort.minutes * RATES[effort.device] * devices / (3 * weights))
            return trained >= TRAINED_PER_WEIGHT * weights and len(data.train) * length >= STORED_PER_WEIGHT * weights

        width, depth = max((size for size in NETWORK_SIZES if affords(*size)), default=NETWORK_SIZES[0])
        if width < min(tokens, WIDE[0]):
            width, depth = WIDE
        return {"architecture": {"width": width, "depth": depth}, "batch_size": batch_size}

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        is_text = x.ndim == 2 and x.dtype.kind in "iu" and 0 <= x.min() <= x.max() <= 0x10FFFF
        require(is_text, f"'{file}' doesn't hold rows of code points. Give a text file with a sequence on each line.")
        return self.codec.spelled(as_texts(x), f"'{file}'")

    def from_table(self, file: Path) -> tuple[np.ndarray, list[str] | None]:
        texts, classes = read_lines(file)
        return self.codec.spelled(texts, f"'{file}'"), classes

    def matching(self, data: Dataset) -> Dataset:
        require(self.suits(data), "This is a model of sequences. Give dataset=sequences.")
        if data.codec == self.codec:
            return data
        return replace(data, x=self.codec.spelled(as_texts(data.x), "the dataset"), codec=self.codec)

    def cases(self, given: Any) -> Cases:
        if isinstance(given, str):
            texts, classes = read_lines(Path(given))
        else:
            given = list(given) if isinstance(given, Iterable) else []
            is_text = all(isinstance(case, str) for case in given) and tidy(given)
            require(is_text, "given= must be a text file, or a list of strings.")
            texts, classes = with_classes(tidy(given), "given=")
        alphabet = self.codec
        alphabet.require_possible(texts, "given=", as_cases=True)
        require(
            any(alphabet.gap in text or text.endswith(GOES_ON) for text in texts),
            f"given= leaves nothing to draw. Write {alphabet.gap!r} for a character, or end a line with {GOES_ON!r}.",
        )
        return Cases(len(texts), lambda keys: {"allowed": alphabet.allowed_by([texts[key] for key in keys])}, classes)

    def scoring(self, data: Dataset) -> Scoring:
        return Scoring(data, ngram_extractor(), SequenceSuite, copy_search=ExactCopies)

    def write(self, folder: Path, batches: Iterable[Drawn]) -> None:
        with atomic(folder / "samples.txt") as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
            for batch in batches:
                file.writelines(f"{text}\n" for text in as_texts(batch.x))

    def for_python(self, drawn: Drawn) -> list[str]:
        return as_texts(drawn.x)

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_sequences(
            path, as_texts(x[:MOST_SEQUENCES]), names, None if real is None else as_texts(real[:MOST_SEQUENCES])
        )

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_sequences(path, [as_texts(x) for x in trajectories[frame_times(len(trajectories))]], names)

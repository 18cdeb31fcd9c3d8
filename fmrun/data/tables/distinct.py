"""A column as its distinct cells, so that each is interpreted once, and which of them mean "no value"."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions, ReplaceSubstringOptions, call_function

from fmrun.files import from_cell

EMPTY_ANYWHERE = r"(?i)^(|na|n/a|n\.a\.?|nan|nat|null|\?|#n/a|#na|<na>|\\n|\(null\))$"
EMPTY_AMONG_VALUES = r"(?i)^(none|nil|missing|unknown|undefined|-nan|\.|'?-+|\x{2013}|\x{2014})$"  # else categories


@dataclass(frozen=True)
class Distinct:
    cells: pa.ChunkedArray  # text, in order of first appearance
    places: np.ndarray  # each row's index in `cells`

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        cells = encoded.dictionary.cast(pa.string()).fill_null("")  # numbers get their shortest exact spelling
        return cls(pa.chunked_array([cells]), encoded.indices.to_numpy().astype(np.min_scalar_type(len(cells))))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places, minlength=len(self.cells))

    @cached_property
    def is_empty(self) -> np.ndarray:
        """Among words, where "None" and "-" are answers like any other."""
        return matches(self.cells, EMPTY_ANYWHERE)

    @cached_property
    def is_no_value(self) -> np.ndarray:
        """Among numbers or dates."""
        return self.is_empty | matches(self.cells, EMPTY_AMONG_VALUES)

    def commonest(self, among: np.ndarray) -> str:
        return self.cells[int((self.counts * among).argmax())].as_py() if among.any() else ""

    def words(self, is_csv: bool) -> list[str]:
        """The cells with their accents composed, and without the apostrophe that guards against formulas."""
        return [unicodedata.normalize("NFC", from_cell(cell) if is_csv else cell) for cell in self.cells.to_pylist()]


def matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return call_function("match_substring_regex", [cells], MatchSubstringOptions(pattern)).to_numpy()


def replaced(cells: pa.ChunkedArray, pattern: str, replacement: str) -> pa.ChunkedArray:
    return call_function("replace_substring_regex", [cells], ReplaceSubstringOptions(pattern, replacement))

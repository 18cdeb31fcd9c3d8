"""What is known of one modelled column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "whole", "category", "boolean", "date"]
BOOLEANS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0"))
TRUTH = {word: word == pair[0] for pair in BOOLEANS for word in pair}


@dataclass(frozen=True)
class Column:
    """A category's or boolean's value is its index in `categories`. A date's is days since 1970, in UTC."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()  # in the file's spellings, commonest first
    step: float = 0.0  # every value is a multiple of it; 0 if there is no such grid
    empty: str = ""  # how the file spells an empty cell
    prefix: str = ""  # before a number, as in $5
    suffix: str = ""  # after a number, as in 5%
    digits: int = 0  # whole numbers are padded with zeros to this many
    date_format: str = "%Y-%m-%d"  # as `dates.spell_dates` reads it
    utc_offset: int = 0  # minutes by which dates are spelled ahead of UTC

    @property
    def meanings(self) -> tuple[str | bool, ...]:
        """The categories, but a boolean's as True and False however they are spelled."""
        if self.kind == "boolean":
            return tuple(TRUTH[word.casefold()] for word in self.categories)
        return self.categories


def find_column(names: Sequence[str], name: str) -> int | None:
    """The index of this name, or failing that of this name in another letter case. T and t may be two columns."""
    if name in names:
        return names.index(name)
    return next((index for index, other in enumerate(names) if other.casefold() == name.casefold()), None)

"""A text file with a sequence of characters on each line, or a FASTA file."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from fmrun.data.alphabet import GAPS, Alphabet, as_codes
from fmrun.data.assembly import FEWEST_TO_SPLIT, assemble, check_holdout, split
from fmrun.data.classes import number_classes
from fmrun.data.dataset import Dataset
from fmrun.data.messages import notify
from fmrun.errors import UserError, require
from fmrun.limits import require_memory

LONGEST, MOST_CHARACTERS = 4096, 4096
BYTES_PER_BYTE_READ, BYTES_PER_POSITION = 20, 16  # Python's strings; the padded rows, and copies to count them in
TABLES = (".csv", ".parquet", ".xlsx", ".xls", ".json", ".jsonl")
HEADINGS = {"label", "class"}
WASTEFUL = 3  # the longest sequence's length over that which 99% stay within


def read_sequences(path: str, holdout: float, longest: PositiveInt | None, announce: bool = False) -> Dataset:
    check_holdout(holdout)
    texts, names = read_lines(Path(path))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    kept = np.flatnonzero(lengths <= (longest or lengths.max()))
    require(len(kept), f"Every sequence of '{path}' is longer than dataset.longest={longest}. Raise that.")
    most, usual = int(lengths[kept].max()), int(np.quantile(lengths[kept], 0.99, method="lower"))
    remedy = f"Leave out the long ones with dataset.longest={min(usual, LONGEST)}"
    require(most <= LONGEST, f"'{path}' has a sequence of {most:,} characters, and {LONGEST:,} is the most. {remedy}.")
    require_memory(BYTES_PER_POSITION * len(kept) * most, f"Padding the sequences of '{path}'", f"{remedy}.")

    x = as_codes([texts[row] for row in kept])
    alphabet = Alphabet.fit(x)
    count = len(alphabet.characters)
    require(
        count <= MOST_CHARACTERS, f"'{path}' has {count:,} different characters, and {MOST_CHARACTERS:,} is the most."
    )
    require((x != x[0]).any(), f"All the sequences of '{path}' are the same, so there is nothing to learn.")
    labels, classes = number_classes([names[row] for row in kept]) if names else (None, ())
    if announce:
        found = f"{len(x):,} sequences of {alphabet.shortest:,} to {most:,} characters, from an alphabet of {count:,}"
        notify(f"Read {found}{f', in {len(classes):,} classes' if classes else ''}.")
        if len(kept) < len(texts):
            notify(f"Left out {len(texts) - len(kept):,} that are longer than dataset.longest={longest}.")
        if most > WASTEFUL * usual:
            notify(f"Each is padded to {most:,} characters, though 99% have at most {usual:,}. {remedy} to save time.")
    return assemble(x, split(x, holdout, labels, rules=2), labels, classes, codec=alphabet)


def read_lines(file: Path) -> tuple[list[str], list[str] | None]:
    """The sequences, and their classes if they have any."""
    lines = tidy(re.split(r"\r\n?|\n", read_text(file)))
    require(lines, f"'{file}' holds no sequences.")
    return (from_fasta(lines, file), None) if is_fasta(lines) else with_classes(lines, f"'{file}'")


def read_text(file: Path) -> str:
    require(file.is_file(), f"'{file}' isn't a file. Give a text file with a sequence on each line.")
    require(
        file.suffix.lower() not in TABLES,
        f"'{file}' is a table. Save its sequences as a .txt file, one on each line, with any class after a tab.",
    )
    require_memory(BYTES_PER_BYTE_READ * file.stat().st_size, f"Reading '{file}'", "Use a part of it.")
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise UserError(f"Can't read '{file}': {error.strerror}.") from None
    text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8", "replace")
    if stray := re.search(f"[\0{GAPS[-1]}]", text):
        line = text.count("\n", 0, stray.start()) + 1
        raise UserError(f"Line {line:,} of '{file}' isn't UTF-8 text. Unpack the file, or save it as UTF-8.")
    return text.replace("\ufeff", "")  # files that were joined have several


def tidy(lines: Iterable[str]) -> list[str]:
    """Without blank lines or the space around the others. macOS spells accents with combining characters."""
    return [unicodedata.normalize("NFC", line.strip()) for line in lines if line.strip()]


def is_fasta(lines: list[str]) -> bool:
    residues = [line for line in lines[:1000] if not line.startswith(">")]
    return (
        lines[0].startswith(">") and bool(residues) and all(re.fullmatch(r"[A-Za-z*. -]+", each) for each in residues)
    )


def from_fasta(lines: list[str], file: Path) -> list[str]:
    """Lower case only marks repeats there."""
    records = re.split(r"^>.*$", "\n".join(lines), flags=re.MULTILINE)[1:]
    texts = ["".join(record.split()).upper() for record in records]
    require(all(texts), f"The FASTA file '{file}' has a header with no sequence under it.")
    return texts


def with_classes(lines: list[str], where: str) -> tuple[list[str], list[str] | None]:
    """A class follows its sequence after a tab."""
    if not any("\t" in line for line in lines):
        return lines, None
    cells = [[cell.strip() for cell in line.split("\t")] for line in lines]
    odd = next((line for line, row in zip(lines, cells, strict=True) if len(row) != 2), "")
    require(not odd, f"In {where}, either no line has a tab or each has one, before its class. One is {odd[:60]!r}.")
    is_swapped = cells[0][0].casefold() in HEADINGS and cells[0][1].casefold() in ("sequence", "text", "smiles")
    cells = cells[1:] if len(cells) > 1 and cells[0][1].casefold() in HEADINGS else cells
    texts, names = map(list, zip(*cells, strict=True))
    are_many = len(cells) >= FEWEST_TO_SPLIT and len(set(names)) > len(cells) / 2
    require(
        not (is_swapped or (are_many and len(set(texts)) <= len(set(names)) / 2)),
        f"In {where}, the classes seem to come first. Put each after its sequence and a tab.",
    )
    if are_many:
        notify(f"In {where}, what follows the tab differs on most lines. It is taken for a name, and left out.")
    return texts, None if are_many else names

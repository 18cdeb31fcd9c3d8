"""Two sets whose examples belong together: row by row, or file by file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fmrun.data.dataset import Dataset
from fmrun.data.images.listing import fold, paths_of, stem
from fmrun.data.images.pictures import picture_size
from fmrun.data.messages import listed, printable
from fmrun.errors import require


def require_partners(data: Dataset, partners: Dataset, key: str) -> None:
    """Row i of `partners`, which the setting `key` names, must belong to row i of the data."""
    if data.files and partners.files:
        ours, theirs = paths_of(data.files), paths_of(partners.files)
        require_same_names(data.files.root, ours, partners.files.root, theirs)
        if data.files.clips and partners.files.clips:
            counts = zip(theirs, data.files.clips, partners.files.clips, strict=True)
            wrong = [printable(path) for path, first, second in counts if first != second]
            require(not wrong, f"These give another number of clips than their partners do: {listed(wrong)}.")
        elif not (data.files.clips or partners.files.clips):
            require_same_sizes(ours, theirs)
    require(
        len(partners.x) == len(data.x),
        f"{key} has {len(partners.x):,} examples, and the dataset has {len(data.x):,}. Pairs need as many of each.",
    )


def require_same_names(root: Path, paths: Sequence[str], other_root: Path, others: Sequence[str]) -> None:
    """Extensions and letter case may differ. Folders are listed without regard to either, so the orders then agree."""
    ours, theirs = names_in(root, paths), names_in(other_root, others)
    problems = []
    for folder, own, other in ((root, ours, theirs), (other_root, theirs, ours)):
        if alone := [file for name, file in own.items() if name not in other]:
            problems.append(f"In '{folder}', these have no partner: {listed(alone)}.")
    require(not problems, "\n".join([*problems, "The two files of a pair need the same name and subfolder."]))
    require(list(ours) == list(theirs), f"'{root}' and '{other_root}' have subfolders that differ only in letter case.")


def names_in(root: Path, paths: Sequence[str]) -> dict[str, str]:
    """Each file's path within the folder, by the name that pairs it."""
    files = [path[len(str(root)) + 1 :] for path in paths]
    names = [fold(stem(file)) for file in files]
    counts = Counter(names)
    alike = [printable(file) for file, name in zip(files, names, strict=True) if counts[name] > 1]
    require(not alike, f"In '{root}', these have the same name, so their partners are unclear: {listed(alike)}.")
    return dict(zip(names, map(printable, files), strict=True))


def require_same_sizes(paths: Sequence[str], others: Sequence[str]) -> None:
    """Otherwise the same cut wouldn't keep the same part of both."""
    sizes = zip(paths, map(picture_size, paths), others, map(picture_size, others), strict=True)
    wrong = [
        printable(f"{other} is {as_size(theirs)} and {path} {as_size(ours)}")
        for path, ours, other, theirs in sizes
        if ours != theirs
    ]
    require(not wrong, f"The two pictures of a pair need the same size, but {listed(wrong, '; ')}.")


def as_size(sides: Sequence[int]) -> str:
    return "x".join(map(str, sides))

"""The files of a picture folder, in an order that doesn't depend on the system or the file format."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fmrun.data.dataset import Files
from fmrun.data.images.pictures import SUFFIXES
from fmrun.errors import UserError

# Thumbnails and resource forks that macOS, Synology and Windows leave behind, besides dot files.
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


@dataclass(frozen=True)
class Directory:
    path: Path
    pictures: list[str]
    others: list[str]


def paths_of(files: Files) -> list[str]:
    return [path for place, path in enumerate(picture_paths(files.root, files.suffixes)) if place not in files.skipped]


def fold(name: str) -> str:
    """A name without the differences that some file systems ignore."""
    return unicodedata.normalize("NFC", name).casefold()


def path_key(path: str) -> str:
    """The same for every spelling of a path that a metadata file might use."""
    return fold(os.path.normpath(path.replace("\\", "/")))


def stem(name: str) -> str:
    return name.rpartition(".")[0]


def walk(path: Path, suffixes: Collection[str] = SUFFIXES, parents: tuple[Path, ...] = ()) -> Iterator[Directory]:
    """One directory at a time, so that the names of a large dataset are never all in memory."""
    if path.resolve() in parents:  # a link back to a folder that is already being listed
        return
    pictures, others, folders = [], [], []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in CLUTTER:
                    continue
                if entry.is_dir():
                    folders.append(entry.name)
                elif "." in entry.name and entry.name.rpartition(".")[2].lower() in suffixes:
                    pictures.append(entry.name)
                else:
                    others.append(entry.name)
    except OSError as error:
        raise UserError(f"Can't list '{path}': {error.strerror}.") from error
    pictures.sort()  # settles ties in the next sort
    pictures.sort(key=lambda name: fold(stem(name)))
    yield Directory(path, pictures, sorted(others))
    for name in sorted(sorted(folders), key=fold):
        yield from walk(path / name, suffixes, (*parents, path.resolve()))


def picture_paths(root: Path, suffixes: Collection[str] = SUFFIXES) -> Iterator[str]:
    for directory in walk(root, suffixes):
        for name in directory.pictures:
            yield f"{directory.path}{os.sep}{name}"

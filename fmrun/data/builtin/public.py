"""Public picture datasets, read from their files as distributed."""

import gzip
import importlib.util
import pickle
import shutil
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any

import numpy as np

from fmrun.data.assembly import assemble, held_out_rows
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.files import cached

DIGITS = tuple("0123456789")
GARMENTS = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
OBJECTS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
CIFAR_BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # the pictures, the rows of the test set, and the labels


def digits() -> Dataset:
    """The 8x8 digits that scikit-learn ships, with their 17 grey levels spread over 0..255."""
    # Importing scikit-learn would take a hundred times longer than reading its file.
    package = importlib.util.find_spec("sklearn")
    assert package and package.origin
    table = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", delimiter=",")
    x = np.round(table[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, 8, 8, 1)
    labels = table[:, -1].astype(np.int64)
    return assemble(x, held_out_rows(len(x), 0.2, labels), labels, DIGITS)


def mnist(path: str | None = None) -> Dataset:
    return _read_or_download(path, "MNIST", DIGITS, lambda root: _read_idx_folder(root, "MNIST"))


def fashion_mnist(path: str | None = None) -> Dataset:
    return _read_or_download(path, "FashionMNIST", GARMENTS, lambda root: _read_idx_folder(root, "FashionMNIST"))


def cifar10(path: str | None = None) -> Dataset:
    return _read_or_download(path, "CIFAR10", OBJECTS, _read_cifar)


def _read_cifar(root: Path) -> Arrays:
    with _reading(root):
        batches = {name: _ArrayUnpickler(file, encoding="latin1").load() for name, file in _cifar_files(root)}
        missing = [name for name in CIFAR_BATCHES if name not in batches]
        require(
            not missing,
            f"'{root}' lacks {', '.join(missing)}. Give the folder that holds cifar-10-python.tar.gz "
            "or cifar-10-batches-py, or leave the path out to download them.",
        )
        x = [batches[name]["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for name in CIFAR_BATCHES]
        return _with_official_split(x, [batches[name]["labels"] for name in CIFAR_BATCHES])


def _read_or_download(path: str | None, name: str, classes: tuple[str, ...], read: Callable[[Path], Arrays]) -> Dataset:
    """The dataset that torchvision calls `name`, from the user's path or else from the cache."""
    if path is not None:
        given = Path(str(path)).expanduser()
        require(given.exists(), f"'{given}' doesn't exist. Correct the path, or leave it out to download {name}.")
        return assemble(*read(given), classes)

    def build(draft: Path) -> None:
        # Named after the draft, the folder is this writer's own, and is cleared away like one if the writer is killed.
        with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
            _download(name, Path(folder), draft.parent / name)
            np.savez(draft, *read(Path(folder)))

    with np.load(cached(f"downloads/{name}.npz", build)) as arrays:
        x, test, labels = arrays.values()
    return assemble(x, test, labels, classes)


def _download(name: str, folder: Path, archives: Path) -> None:
    """Unpack the dataset in `folder`. torchvision fetches only those of the kept `archives` that fail its checksums."""
    import torchvision

    for archive in archives.rglob("*.gz"):
        copy = folder / archive.relative_to(archives)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(archive, copy)
    try:
        with redirect_stdout(sys.stderr):
            getattr(torchvision.datasets, name)(folder, download=True)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Couldn't download {name}: {' '.join(str(error).split())}\n"
            "Check the connection, or give a folder that holds its files with dataset.path=FOLDER."
        ) from error
    for archive in list(folder.rglob("*.gz")):
        kept = archives / archive.relative_to(folder)
        kept.parent.mkdir(parents=True, exist_ok=True)
        archive.replace(kept)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        zlib.error,
        tarfile.TarError,
        pickle.PickleError,
    ) as error:
        raise UserError(f"'{path}' is damaged or isn't this dataset ({error}). Download it again.") from error


def _with_official_split(x: list[np.ndarray], labels: list[Any]) -> Arrays:
    """Join the parts of a dataset, of which the last is its test set."""
    if [len(part) for part in x] != [len(part) for part in labels]:
        raise ValueError("its pictures and labels differ in number")
    joined = np.concatenate(x, out=np.empty((sum(map(len, x)), *x[0].shape[1:]), np.uint8))
    test = np.arange(len(joined) - len(x[-1]), len(joined))
    return joined, test, np.concatenate(labels).astype(np.int64)


def _read_idx_folder(root: Path, name: str) -> Arrays:
    folder = next((inner for inner in (root / name / "raw", root / "raw") if inner.is_dir()), root)
    x = [_read_idx(folder, f"{part}-images", 3)[..., None] for part in ("train", "t10k")]
    labels = [_read_idx(folder, f"{part}-labels", 1) for part in ("train", "t10k")]
    with _reading(folder):
        return _with_official_split(x, labels)


def _read_idx(folder: Path, stem: str, axes: int) -> np.ndarray:
    names = [f"{stem}{mark}idx{axes}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise UserError(
            f"'{folder}' has no {names[1]}. Give the folder that holds the four idx files, "
            "or leave the path out to download them."
        )
    with _reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:4] != bytes([0, 0, 8, axes]):
            raise ValueError("it has no idx header")
        shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)


def _cifar_files(root: Path) -> Iterator[tuple[str, IO[bytes]]]:
    folder = root / "cifar-10-batches-py" if (root / "cifar-10-batches-py").is_dir() else root
    archive = root if root.is_file() else root / "cifar-10-python.tar.gz"
    if unpacked := [name for name in CIFAR_BATCHES if (folder / name).is_file()]:
        for name in unpacked:
            with (folder / name).open("rb") as file:
                yield name, file
    elif archive.is_file():
        with tarfile.open(archive) as members:
            for member in members:
                if Path(member.name).name in CIFAR_BATCHES and (content := members.extractfile(member)):
                    yield Path(member.name).name, content


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR-10 comes as pickles. This builds the arrays in them and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        rebuilders = {"ndarray", "dtype", "_reconstruct", "_frombuffer"}
        homes = {"numpy", "numpy.core.multiarray", "numpy._core.multiarray", "numpy._core.numeric"}
        if (module in homes and name in rebuilders) or (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")

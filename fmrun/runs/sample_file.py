"""samples.npz, written a batch at a time, so that neither memory nor an interruption limits a long job."""

import os
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from fmrun.files import atomic, read_json, write_json
from fmrun.world import batches

SECONDS_BETWEEN_SAVES = 10
VALUES_PER_READ = 2**20


@dataclass
class Tally:
    """The samples so far, and their totals."""

    key: str  # changes with anything that would change a sample
    count: int = 0
    nfe: int = 0
    passes: int = 0
    seconds: float = 0.0
    dtype: str = "u1"
    shape: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


class SampleFile:
    """Until `finish`, samples are in a hidden file, which a later job with the same key continues."""

    def __init__(self, out: Path, key: str) -> None:
        self.out, self.folder = out, out / ".unfinished"
        self.values, self.state = self.folder / "samples.bin", self.folder / "tally.json"
        self.tally = Tally(key)
        with suppress(OSError, ValueError, TypeError):
            earlier = Tally(**read_json(self.state))
            if earlier.key == key and self.values.stat().st_size >= self.bytes_of(earlier):
                self.tally = earlier

    @staticmethod
    def bytes_of(tally: Tally) -> int:
        return tally.count * tally.size * np.dtype(tally.dtype).itemsize

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        if not self.tally.count:
            self.state.unlink(missing_ok=True)
        self.file = self.values.open("ab")
        self.file.truncate(self.bytes_of(self.tally))
        self.saved_at = self.appended_at = time.monotonic()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with suppress(OSError), self.file:  # the disk may be what failed
            if error:
                self.save()

    def append(self, x: np.ndarray, nfe: int, passes: int) -> None:
        self.file.write(x.tobytes())
        self.file.flush()
        old, now = self.tally, time.monotonic()
        totals = old.count + len(x), old.nfe + nfe * len(x), old.passes + passes * len(x)
        # One assignment, so that a signal finds the tally either before this batch or after it.
        self.tally = Tally(old.key, *totals, old.seconds + now - self.appended_at, x.dtype.str, list(x.shape[1:]))
        self.appended_at = now
        if now - self.saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        os.fsync(self.file.fileno())
        write_json(self.state, asdict(self.tally))
        self.saved_at = time.monotonic()

    def read(self, rows: range) -> np.ndarray:
        tally = self.tally
        offset = rows.start * tally.size * np.dtype(tally.dtype).itemsize
        return np.fromfile(self.values, tally.dtype, len(rows) * tally.size, offset=offset).reshape(-1, *tally.shape)

    def parts(self) -> Iterator[range]:
        return iter(batches(self.tally.count, max(1, min(2**16, VALUES_PER_READ // self.tally.size))))

    def finish(self, labels: Iterable[np.ndarray] | None) -> None:
        tally = self.tally
        with atomic(self.out / "samples.npz") as draft, zipfile.ZipFile(draft, "w") as archive:
            write_member(archive, "arr_0", tally.dtype, (tally.count, *tally.shape), map(self.read, self.parts()))
            if labels:
                write_member(archive, "labels", "<i8", (tally.count,), labels)
        shutil.rmtree(self.folder)


def write_member(
    archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple[int, ...], parts: Iterable[np.ndarray]
) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        for part in parts:
            member.write(part.astype(dtype, copy=False).tobytes())

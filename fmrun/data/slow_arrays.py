"""Arrays in the cache that take long to compute. A job's processes share the work, and an interruption loses little."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from fmrun.data.chunks import write_chunks
from fmrun.files import cache_folder, cached, is_intact
from fmrun.progress import Progress
from fmrun.world import batches, place

BATCHES_PER_PART = 16


def cached_array(name: str, title: str, count: int, batch_size: int, make: Callable[[range], np.ndarray]) -> Path:
    """A .npy file of what `make` gives for the batches of range(count).

    Processes meet only in the cache, so any of them may ask, and one whose cache isn't shared computes all it lacks.
    """
    (rank, size), parts = place(), batches(count, BATCHES_PER_PART * batch_size)
    whole, folder = cache_folder() / name, f"{name}.parts"

    def file_of(part: range) -> Path:
        pieces = (make(part[start : start + batch_size]) for start in range(0, len(part), batch_size))
        return cached(f"{folder}/{part.start}-{part.stop}.npy", lambda draft: write_chunks(draft, pieces))

    def loaded() -> Iterator[np.ndarray]:
        return (np.load(file_of(part)) for part in parts)

    if not is_intact(whole):
        # The first process to finish removes the parts, maybe from under this one.
        with suppress(FileNotFoundError), Progress(title, count, quiet=rank > 0) as progress:
            for part in parts[rank::size]:
                if not whole.exists():
                    file_of(part)
                    progress.advance(size * len(part))
            cached(name, lambda draft: write_chunks(draft, loaded()))
        cached(name, lambda draft: write_chunks(draft, loaded()))
        shutil.rmtree(cache_folder() / folder, ignore_errors=True)
    return whole

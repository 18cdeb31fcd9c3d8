"""Progress as a bar on a terminal, and as an occasional plain line anywhere else."""

import sys
import time
from typing import Self

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 10


class Progress:
    """A context manager that counts up to `total`. Work that ends quickly prints nothing."""

    def __init__(self, title: str, total: float, done: float = 0, quiet: bool = False) -> None:
        self.quiet = quiet
        self.title, self.total, self.done = title, total, done
        self.printed = time.monotonic()
        self.first: tuple[float, float] | None = None  # time and amount after the first advance, which may compile
        layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self.bar = tqdm(
            desc=title,
            total=total,
            initial=done,
            bar_format=layout,
            disable=quiet or None,
            leave=False,
            delay=0.5,
        )

    def advance(self, amount: float = 1, note: str = "") -> None:
        amount = min(amount, self.total - self.done)
        self.done += amount
        self.bar.set_postfix_str(note, refresh=False)
        self.bar.update(amount)
        now = time.monotonic()
        started, initial = self.first = self.first or (now, self.done)
        if self.bar.disable and not self.quiet and now - self.printed >= SECONDS_BETWEEN_LINES:
            self.printed = now
            share, left = f"{self.title} {self.done / self.total:.0%}", ""
            if self.done > initial:
                seconds = (now - started) * (self.total - self.done) / (self.done - initial)
                left = f"{tqdm.format_interval(seconds)} left"
            print(", ".join(filter(None, [share, left, note])), file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

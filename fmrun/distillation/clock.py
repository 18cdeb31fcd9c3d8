"""A budget of wall-clock time that is spent in phases, and that outlives an interruption."""

import time
from pathlib import Path

from fmrun.files import read_json, write_json
from fmrun.world import World

DONE = "done.json"


class Clock:
    def __init__(self, seconds: float, world: World) -> None:
        self.remaining, self.world, self.mark = seconds, world, time.monotonic()

    @property
    def left(self) -> float:
        return self.remaining - self.world.largest(time.monotonic() - self.mark)[0]

    def is_done(self, phase: Path) -> bool:
        """Whether an earlier process finished the phase in this folder. If so, the clock goes to where it ended."""
        done = self.world.once((phase / DONE).exists)
        if done:
            self.remaining, self.mark = read_json(phase / DONE)["seconds_left"], time.monotonic()
        return done

    def finish(self, phase: Path, seconds: float) -> None:
        """`seconds` is the phase's own count, which includes what earlier processes spent on it."""
        self.remaining, self.mark = min(self.left, self.remaining - seconds), time.monotonic()
        self.world.once(lambda: write_json(phase / DONE, {"seconds": seconds, "seconds_left": self.remaining}))

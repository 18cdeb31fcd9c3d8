"""How much of a run's steps or minutes is spent."""

from dataclasses import dataclass


@dataclass
class Budget:
    steps: int | None
    minutes: float | None
    step: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self.resumed_at = self.seconds
        self.first_step_ended_at: float | None = None

    def tick(self, seconds: float) -> None:
        self.seconds = seconds
        self.first_step_ended_at = self.first_step_ended_at or seconds

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        if self.steps:
            return self.step / self.steps
        total = 60 * (self.minutes or 0)
        if self.seconds >= total:
            return 1.0
        # The first step may compile for a while. That time is spent, but the schedule doesn't skip it.
        before, warm = self.resumed_at / total, self.first_step_ended_at or self.seconds
        return before + (1 - before) * (self.seconds - warm) / (total - warm)

    @property
    def progress_midway_through_step(self) -> float:
        """Where the schedule is read, so that neither the first step nor the last has a learning rate of zero."""
        return self.progress + (0.5 / self.steps if self.steps else 0)

"""Checkpoints are copied to the main process's host between steps, and written by a thread while training goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fmrun.model.checkpoint import Checkpoint
from fmrun.training.sharding import whole
from fmrun.world import World

# All processes copy its tensors. Calling it, on the main one alone, does the slow work, such as hashing the weights.
PendingCheckpoint = Callable[[], Checkpoint]


class Saver:
    """One file at a time, in order. All processes call its methods together."""

    def __init__(self, world: World) -> None:
        self.world, self.thread = world, ThreadPoolExecutor(1)
        self.writing: Future[None] | None = None

    def start(self, copy_state: Callable[[], PendingCheckpoint], path: Path) -> None:
        self.wait()  # first, so that the host holds one copy at most
        pending = copy_state()
        if self.world.main:
            self.writing = self.thread.submit(lambda: pending().save(path))

    def wait(self) -> None:
        """Raises whatever the writing did."""
        writing, self.writing = self.writing, None
        self.world.once(lambda: writing and writing.result())


@torch.no_grad()
def copied_to_main(state: Any, world: World) -> Any:
    """Nested tensors, whole and on the host. A sharded one is gathered by itself, so no device needs room for all."""
    if isinstance(state, Tensor):
        value = whole(state.detach())
        return value.to("cpu", copy=True) if world.main else None
    if isinstance(state, dict):
        return {key: copied_to_main(value, world) for key, value in state.items()}
    return [copied_to_main(value, world) for value in state] if isinstance(state, list) else state

"""When one process of a job fails or dies, the others end too, even while they wait for it inside NCCL."""

import os
import sys
import threading
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

HEARTBEAT, GRACE = 0.25, 20  # seconds: between checks, and for the main thread to end by itself and say why
TIMEOUT = timedelta(minutes=5)  # for a machine that vanishes without closing its sockets


class Lifeline:
    """A heartbeat: a thread on each process, in a gloo group of their own."""

    def __init__(self) -> None:
        self.group: Any = dist.new_group(backend="gloo", timeout=TIMEOUT)
        self.ending, self.failed, self.broken = threading.Event(), False, False
        self.thread = threading.Thread(target=self.watch, daemon=True)
        self.thread.start()

    def watch(self) -> None:
        running = True
        while running and not self.broken:
            ending = self.ending.wait(HEARTBEAT)
            state = torch.tensor([not ending, ending and self.failed], dtype=torch.uint8)
            try:
                dist.all_reduce(state, dist.ReduceOp.MAX, self.group)
                running, self.broken = map(bool, state.tolist())
            except RuntimeError:
                self.broken = True
        if self.broken and not self.ending.wait(GRACE):
            print("fmrun: Another process of this job failed. Checkpoints are intact.", file=sys.stderr, flush=True)
            os._exit(1)

    def close(self, failed: bool) -> None:
        """Destroying the process group waits for the others, so only a job that ends well does that."""
        self.failed = failed
        self.ending.set()
        self.thread.join()
        if not self.broken:
            dist.destroy_process_group()

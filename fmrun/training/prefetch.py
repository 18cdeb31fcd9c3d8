"""Work that a thread does a little ahead of its use."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from fmrun.hardware import CPU

AHEAD = 2


def prefetched[Value](
    make: Callable[..., Value], *arguments: Iterator[Any], aside: torch.device = CPU
) -> Iterator[Value]:
    """As `map`, without end. The arguments are drawn by the caller's thread, so they may involve other processes.

    On the GPU that `aside` names, the work has a CUDA stream of its own, and can read values back without waiting for
    the training steps in the queue. Its results must then be on the host.
    """
    stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None
    if aside.type == "cuda":
        stream = torch.cuda.Stream(aside, priority=-1)
        stream.wait_stream(torch.cuda.current_stream(aside))

    def work(*values: Any) -> Value:
        if stream is None:
            return make(*values)
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):  # a new thread starts on GPU 0
            return make(*values)

    with ThreadPoolExecutor(1) as thread:
        pending: deque[Future[Value]] = deque()
        for values in zip(*arguments, strict=False):
            pending.append(thread.submit(work, *values))
            if len(pending) > AHEAD:
                yield pending.popleft().result()

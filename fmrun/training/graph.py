"""A training step as a CUDA graph. Launching its kernels one by one takes the host longer than they take the GPU."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from fmrun.objectives import Batch

Losses = dict[str, Tensor]
WARM_UP = 2  # steps, in which kernels are compiled and chosen, and the optimisers make their state
MOST_QUEUED = 2  # steps. The clock and signals are read on the host, which therefore can't run far ahead


class ReplayedStep:
    """Does what `step` does. That must launch the same kernels each time, and read no value back."""

    def __init__(self, step: Callable[[Batch], Losses]) -> None:
        self.step, self.stream, self.calls = step, torch.cuda.Stream(), 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.queued: deque[torch.cuda.Event] = deque()

    def __call__(self, batch: Batch) -> Losses:
        self.calls += 1
        if self.calls <= WARM_UP:
            return self.launch(batch)
        graph = self.graph or self.record(batch)
        inputs, values = tensors_of(self.inputs), tensors_of(batch)
        if [value.shape for value in inputs] != [value.shape for value in values]:  # such as longer captions
            return self.launch(batch)
        if len(self.queued) == MOST_QUEUED:
            self.queued.popleft().synchronize()
        for held, value in zip(inputs, values, strict=True):
            held.copy_(value)
        graph.replay()
        self.queued.append(torch.cuda.current_stream().record_event())
        return {name: loss.clone() for name, loss in self.losses.items()}

    def launch(self, batch: Batch) -> Losses:
        """On the graph's stream, since autograd ties each weight's gradient to the stream that first made it."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            losses = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return losses

    def record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self.graph, self.inputs = torch.cuda.CUDAGraph(), batch.map(Tensor.clone)
        # Other threads go on making batches meanwhile.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.losses = self.step(self.inputs)
        return self.graph


def tensors_of(batch: Batch) -> list[Tensor]:
    return [value for value in (*batch, *batch.cond.values()) if isinstance(value, Tensor)]

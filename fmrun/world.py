"""The processes that share a job. Stages are written once, for a world of any size."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fmrun.errors import UserError, require

# One process may fill a cache for hours while the others wait. A dead one is noticed by other means, in cli/.
PATIENCE = timedelta(hours=12)
THREADS = torch.get_num_threads()


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    nodes: int = 1

    @classmethod
    def join(cls, accelerator: str, devices: int, nodes: int) -> World:
        """Meet the other processes, if any, through the variables that torchrun sets."""
        gpus = torch.cuda.device_count() if accelerator != "cpu" else 0
        require(gpus or accelerator != "cuda", "accelerator=cuda, but torch sees no GPU.")
        # With srun's --gpus-per-task=1, each process sees just its own.
        only_its_own = gpus == 1 and "SLURM_GPUS_PER_TASK" in os.environ and "FMRUN_RENDEZVOUS" not in os.environ
        require(not gpus or only_its_own or devices <= gpus, f"devices={devices}, but torch sees only {gpus} GPUs.")
        local_rank = int(os.environ["LOCAL_RANK"]) if devices * nodes > 1 and not only_its_own else 0
        device = torch.device("cuda", local_rank) if gpus else torch.device("cpu")
        if gpus:
            torch.cuda.set_device(device)
        if devices * nodes == 1:
            return cls(device)
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, THREADS // devices))
        return replace(meet(), device=device, nodes=nodes)

    @property
    def main(self) -> bool:
        return self.rank == 0

    def say(self, message: str) -> None:
        if self.main:
            print(message, flush=True)

    def gather[Value](self, value: Value) -> list[Value]:
        """Every process's value, on every process."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def largest(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        values = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(values, dist.ReduceOp.MAX)
        return values.tolist()

    def divided(self, work: Callable[[Tensor], Tensor], stack: Tensor) -> Tensor:
        """work(stack), where each process does some rows. They must be independent, and keep their shape."""
        if self.size == 1:
            return work(stack)
        most = -(-len(stack) // self.size)
        own, results = stack[self.rank * most :][:most], stack.new_empty(self.size * most, *stack.shape[1:])
        padded = stack.new_zeros(most, *stack.shape[1:])
        if len(own):
            padded[: len(own)] = work(own)
        dist.all_gather(list(results.split(most)), padded)
        return results[: len(stack)]

    def each[Value](self, action: Callable[[], Value]) -> list[Value]:
        """Act on every process, and gather the results. One's refusal is raised on all, so they stay in step."""
        try:
            outcome: tuple[Any, Exception | None] = action(), None
        except (UserError, OSError) as error:
            outcome = None, error
        outcomes = self.gather(outcome)
        for _, failure in outcomes:
            if failure:
                raise failure
        return [value for value, _ in outcomes]

    def once[Value](self, action: Callable[[], Value]) -> Value:
        """Act on the main process only. All get its result."""
        return self.each(action if self.main else idle)[0]

    def share[Item, Value](self, work: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """work(item) for each item, in order, on every process, with the work divided among them."""
        remaining = iter(items)
        while wave := list(islice(remaining, self.size)):
            yield from self.each(partial(work, wave[self.rank]) if self.rank < len(wave) else idle)[: len(wave)]


def idle() -> Any:
    return None


def meet() -> World:
    if not dist.is_initialized():
        # Host values travel by gloo, so that agreeing on a flag never waits for the GPU.
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo",
            os.environ.get("FMRUN_RENDEZVOUS", "env://"),
            PATIENCE,
            int(os.environ["WORLD_SIZE"]),
            int(os.environ["RANK"]),
        )
    return World(torch.device("cpu"), dist.get_rank(), dist.get_world_size())


def place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def batches(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]

"""Train a model on a stream, continuing from the folder's checkpoint if it has one."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy, SingleDeviceStrategy, Strategy

from fmrun.errors import Interrupted
from fmrun.flow.flow import Flow
from fmrun.hardware import compile_for
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.trust import code_named_in
from fmrun.objectives import Objective
from fmrun.settings.shared import Optimization
from fmrun.training.callback import LogAndCheckpoint
from fmrun.training.curves import Row
from fmrun.training.graph import ReplayedStep
from fmrun.training.module import FlowModule
from fmrun.training.monitor import Monitor
from fmrun.training.steering import Steering
from fmrun.training.stream import Stream
from fmrun.vocabulary import Weighting
from fmrun.world import World

# Below this many multiply-adds a step, operations are too short to share between threads.
SMALL_STEP = 2e8


def fit(
    model: Model,
    stream: Stream,
    settings: Optimization,
    out: Path,
    track: Callable[[Row], None],
    monitors: Sequence[Monitor] = (),
    weighting: Weighting = "target",
    teacher: Flow | None = None,
    steering: Steering | None = None,
    objective: Objective | None = None,
) -> Model:
    """The EMA model, as stored in `out`. It uses up `model`. `settings` must have been through `fill_settings`."""
    world = stream.world
    model.early = None  # which would keep whole weights alive beside their shards
    module = FlowModule(model, settings, weighting, teacher, world, objective)
    if world.once((out / LAST).exists):
        module.restore(Checkpoint.load(out / LAST, trust=True))  # only its tensors are used
        world.say(f"Resuming from step {module.budget.step}.")
    if module.budget.progress < 1:
        if settings.compile:
            compile_for(model.device, module.network)
        callback = LogAndCheckpoint(module, model, out, world, track, monitors, steering or Steering())
        own_code = any(code_named_in(vars(model.spec)))
        trainer = make_trainer(world, callback, own_code, sharded=module.sharded)
        stream.hold_on_device()
        with warnings.catch_warnings(), spare_core(model, stream) as spare, replaying(module, world, own_code):
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", message=".*find_unused_parameters")
            with closing(stream.batches(module.budget.step, ahead=spare)) as batches:
                trainer.fit(module, batches)
        if callback.signal:
            raise Interrupted(callback.signal)
    return replace(model, network=module.averaged_network() if module.sharded else module.network).reloaded(out)


@contextmanager
def replaying(module: FlowModule, world: World, own_code: bool) -> Iterator[None]:
    """As a CUDA graph, where a step is known to be the same each time. One in micro-batches is too long to gain."""
    alone = world.device.type == "cuda" and world.size == 1
    if alone and not own_code and module.objective.replayable and not module.settings.micro_batch:
        module.replayed = ReplayedStep(module.descend)
    try:
        yield
    finally:
        module.replayed = None  # now, since collecting it as garbage would break the recording of another


@contextmanager
def spare_core(model: Model, stream: Stream) -> Iterator[bool]:
    """Whether a core is free to prepare batches: always beside a GPU, and beside a small network."""
    threads = torch.get_num_threads()
    small = model.recipe.dense and model.cost.parameters * stream.batch_size < SMALL_STEP
    if small:
        torch.set_num_threads(1)
    try:
        yield model.device.type == "cuda" or (small and stream.coupled and threads > 1)
    finally:
        torch.set_num_threads(threads)


def make_trainer(world: World, callback: LogAndCheckpoint, own_code: bool, sharded: bool) -> Trainer:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    strategy: Strategy = SingleDeviceStrategy(world.device)
    if sharded:
        strategy = ModelParallelStrategy(data_parallel_size=world.size, tensor_parallel_size=1)
    elif world.size > 1:
        # A user's own network or objective may leave weights unused, for whose gradients DDP would wait.
        strategy = DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=True, find_unused_parameters=own_code)
    trainer = Trainer(
        accelerator=world.device.type,
        devices=[world.device.index] if world.device.type == "cuda" else 1,
        num_nodes=world.size,
        strategy=strategy,
        plugins=[JoinedEnvironment(world.rank)],
        callbacks=[callback],
        max_epochs=1,
        use_distributed_sampler=False,
        barebones=True,
        benchmark=world.device.type == "cuda",
    )
    # Lightning would make the host wait for the GPU before every step, to share a flag that the callback shares.
    # Nothing public turns that off.
    vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
    return trainer


class JoinedEnvironment(LightningEnvironment):
    """The processes have met already, and stay together for later stages. Lightning must start and end none.

    To Lightning each is a node with one device, since it may see no other.
    """

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank = rank

    def node_rank(self) -> int:
        return self.rank

    def local_rank(self) -> int:
        return 0

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def teardown(self) -> None:
        pass

"""Settings left at null, fitted to the network, the data and the device."""

import math

import torch
from torch import Tensor, nn

from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.hardware import RATES, can_compile
from fmrun.limits import memory, require_memory
from fmrun.model.model import Model
from fmrun.settings.shared import Optimization
from fmrun.training import muon
from fmrun.training.optimizers import hidden_matrices
from fmrun.world import World

# Compiling takes about a minute. On a CPU it then saves only a sixth of each step.
SECONDS_TO_REPAY_COMPILING = {"cpu": 600, "cuda": 120}
LARGE_NETWORK, MOST_FOR_MUON = 5e6, 0.18  # parameters, and a share of a step's arithmetic
BYTES_PER_BATCH_VALUE = 24  # float32 x0, x1 and z, for this batch and the next
BYTES_PER_PARAMETER = 24  # float32 weights, their EMA, its early snapshot, gradients, and two moments
# A CPU is no faster on larger passes, and a fixed size gives the same model on any machine with the room.
ACTIVATION_BYTES_ON_A_CPU = 2**30


def fill_settings[Filled: Optimization](
    settings: Filled, model: Model, world: World, cond: Cond, passes: int = 0, share: float = 1
) -> Filled:
    """`cond` is that of any two examples. `passes` overrules the objective's, and `share` is the shortest phase's."""
    recipe, passes = model.recipe, passes or getattr(model.objective, "passes", 1)
    steps = None if settings.minutes else settings.steps or recipe.steps
    settings = settings.model_copy(update={"steps": steps})
    settings = settings.filled({"batch_size": recipe.batch_size, "weight_decay": recipe.weight_decay})
    batch_size = settings.batch_size
    assert batch_size
    require(
        batch_size % world.size == 0,
        f"batch_size={batch_size} can't be split evenly over {world.size} devices. Use a multiple.",
    )
    has_own_weights = isinstance(model.objective, nn.Module) and model.objective.state_dict()
    require(
        not (settings.shards_over(world.size) and has_own_weights),
        "shard=true can't divide an objective's own weights. Leave it out.",
    )
    needed = BYTES_PER_BATCH_VALUE * batch_size * math.prod(model.spec.shape)
    require_memory(needed, f"The examples of batch_size={batch_size:,}", "Lower it, or use smaller examples.")

    settings = settings.filled({"optimizer": settings.optimizer or fitting_optimizer(model, cond, batch_size)})
    base_lr = recipe.muon_lr if settings.optimizer == "muon" else recipe.adamw_lr
    return settings.filled(
        {
            "lr": float(f"{base_lr * min(1, 1e6 / model.cost.parameters) ** 0.4:.2g}"),
            "compile": repays_compiling(settings, model, world, share),
            "micro_batch": fitting_micro_batch(settings, model, cond, world, passes),
        }
    )


def fitting_optimizer(model: Model, cond: Cond, batch_size: int) -> str:
    """Muon's work doesn't shrink with the batch, so a large network with a small batch gets AdamW."""
    recipe = model.recipe
    if recipe.dense or recipe.optimizer != "muon" or model.cost.parameters < LARGE_NETWORK or model.spec.defaults == 1:
        return recipe.optimizer
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.zeros(2, *model.spec.shape, device=model.device)
    with FlopCounterMode(display=False) as counter:  # two examples, at two operations a multiply-add
        model.network(x, x.new_full((2,), 0.5), cond)
    passes, own = 3 * batch_size * counter.get_total_flops() / 4, muon.multiply_adds(hidden_matrices(model.network))
    return recipe.optimizer if own <= MOST_FOR_MUON * (own + passes) else "adamw"


def repays_compiling(settings: Optimization, model: Model, world: World, share: float) -> bool:
    device = world.device
    require(can_compile(device) or not settings.compile, "compile=true needs g++, Python.h, and Triton on a GPU.")
    if model.recipe.dense and device.type == "cpu":
        return False
    work = 3 * model.cost.multiply_adds * (settings.batch_size or 0) * (settings.steps or 0)  # backwards costs double
    seconds = 60 * settings.minutes if settings.minutes else work / world.size / RATES[device.type]
    return can_compile(device) and share * seconds >= SECONDS_TO_REPAY_COMPILING[device.type]


def fitting_micro_batch(settings: Optimization, model: Model, cond: Cond, world: World, passes: int) -> int | None:
    """The examples at a time whose activations fit in memory, or None if one device's whole batch does."""
    batch_size = (settings.batch_size or 0) // world.size
    one, two = (saved_bytes(settings, model, {key: value[:n] for key, value in cond.items()}, n) for n in (1, 2))
    per_example, weights = passes * max(1, two - one), BYTES_PER_PARAMETER * model.cost.trained_parameters
    weights //= settings.shards_over(world.size) or 1
    frozen = 4 * (model.cost.parameters - model.cost.trained_parameters)  # in float32, once
    least = min(settings.micro_batch or 1, batch_size)
    remedy = "Lower micro_batch." if least > 1 else "Use smaller examples, or a smaller network."
    require_memory(frozen + weights + least * per_example, f"Training on {least:,} at a time", remedy, model.device)

    # Each pass may have its own copy of the network, and the backward pass needs about as much again.
    room = (memory(model.device) - frozen - passes * weights) // 2
    if model.device.type == "cpu":
        room = min(room // 2, ACTIVATION_BYTES_ON_A_CPU)
    parts = math.ceil(batch_size / max(1, room // per_example))
    return math.ceil(batch_size / parts) if parts > 1 else None


def saved_bytes(settings: Optimization, model: Model, cond: Cond, n: int) -> int:
    """What a forward pass of n examples keeps for the backward pass."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    x = torch.zeros(n, *model.spec.shape, device=model.device)
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.flow(settings.precision).loss(x, x, x.new_full((n,), 0.5), cond, x)
    return sum(sizes.values())

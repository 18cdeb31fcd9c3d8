"""A stand-in for one CUDA GPU, so that a machine without one finds tensors on the wrong device and waits for the host.

Its tensors are the CPU's, with a mark on their memory. They hold real values, say that they are on cuda:0, and follow
CUDA's rules. It knows nothing of kernels, races between streams, compiling or NCCL.
"""

import io
import pickle
import threading
from contextlib import contextmanager, nullcontext
from functools import wraps
from unittest.mock import MagicMock

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fmrun.world import World

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
ATTRIBUTES = {"device": GPU, "is_cuda": True, "is_cpu": False}
TAKE_ANY_DEVICES = {"_parse_to", "_has_compatible_shallow_copy_type", "data", "view_as", "expand_as", "reshape_as"}
READ_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class ThisThread(threading.local):
    hurried = False


this_thread = ThisThread()


class DeviceFault(AssertionError):
    pass


def refuse(faulty, message):
    if faulty:
        raise DeviceFault(message)


def waits(reason):
    refuse(this_thread.hurried, f"The host waits for the GPU: {reason}")


@contextmanager
def never_waiting():
    this_thread.hurried = True
    try:
        yield
    finally:
        this_thread.hurried = False


def hurried(method):
    """Only an object's first call may wait, to fill caches."""

    @wraps(method)
    def call(self, *args, **kwargs):
        warm, self.warm = hasattr(self, "warm"), True
        with never_waiting() if warm else nullcontext():
            return method(self, *args, **kwargs)

    return call


def tensors_in(values):
    if isinstance(values, list | tuple):
        return [x for value in values for x in tensors_in(value)]
    return [values] if isinstance(values, Tensor) and values.layout == torch.strided else []


def place(x):
    """It is kept with the memory, so that views have it too: gpu, pinned or host."""
    return getattr(x.untyped_storage(), "place", "host")


def placed(x, where):
    x.untyped_storage().place = where
    return x


def on_gpu(x):
    return place(x) == "gpu"


class Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            name = function.__self__.__name__
        tensors = tensors_in([*args, *kwargs.values()])
        uses_gpu = any(map(on_gpu, tensors))
        if uses_gpu and name in ATTRIBUTES:
            return ATTRIBUTES[name]
        if name in TAKE_ANY_DEVICES:
            return function(*args, **kwargs)
        refuse(uses_gpu and name in ("numpy", "__array__", "pin_memory"), f"{name} needs a tensor on the host")
        if name == "pin_memory":
            return placed(args[0].clone(), "pinned")
        if name in ("to", "cpu", "cuda", "type_as"):
            return converted(name, *args, **kwargs)
        if name == "copy_":
            check_copy(args[1], on_gpu(args[0]), kwargs.get("non_blocking"))
            return function(*args, **kwargs)

        ends_on_gpu = torch.device(kwargs["device"]).type == "cuda" if kwargs.get("device") else uses_gpu
        if ends_on_gpu and kwargs.get("device"):
            kwargs = kwargs | {"device": CPU}
        if generator := kwargs.get("generator"):
            refuse((generator.device != CPU) != ends_on_gpu, f"{name} has a generator of another device")
        if name in ("tensor", "as_tensor", "new_tensor"):
            x, from_gpu = function(*args, **kwargs), any(map(on_gpu, tensors_in(args[-1])))
            if from_gpu != ends_on_gpu:
                waits(f"{name} copies between the host and the GPU")
                x = x.clone()
            return placed(x, "gpu") if ends_on_gpu else x
        if uses_gpu and name != "backward":
            check_arguments(name, args, tensors)
        # Only the CPU's one_hot looks at labels whose number it is told.
        watched = uses_gpu and this_thread.hurried and not (name == "one_hot" and len(args) + len(kwargs) > 1)
        with Reads() if watched else nullcontext():
            result = function(*args, **kwargs)
        for x in tensors_in(result) if ends_on_gpu else ():
            if all(x.untyped_storage() is not given.untyped_storage() for given in tensors):
                placed(x, "gpu")
        return result


def converted(name, x, *args, copy=False, **kwargs):
    if name in ("cpu", "cuda"):
        args = (name,)
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
    like = tensors_in(args)
    to_gpu = on_gpu(like[0]) if like else device.type == "cuda" if device else on_gpu(x)
    check_copy(x, to_gpu, non_blocking)
    result = x.to(CPU if to_gpu else device, dtype, copy=copy or to_gpu != on_gpu(x), memory_format=layout)
    return placed(result, "gpu") if to_gpu else result


def check_copy(x, to_gpu, non_blocking):
    if on_gpu(x) and not to_gpu:
        waits("a copy to the host")
    if to_gpu and not on_gpu(x) and not (non_blocking and place(x) == "pinned"):
        waits("a copy from the host, which must be pinned and non-blocking")


def check_arguments(name, args, tensors):
    """Of an operation that has a tensor on the GPU."""
    on_host = [x for x in tensors if not on_gpu(x)]
    if name in ("__getitem__", "__setitem__"):
        indices = args[1] if isinstance(args[1], tuple) else args[1:2]
        arrays = [index for index in indices if isinstance(index, list) or getattr(index, "ndim", 0)]
        is_there = [isinstance(index, Tensor) and on_gpu(index) for index in arrays]
        refuse(any(is_there) and not on_gpu(args[0]), "A tensor on the host has indices on the GPU")
        if not all(is_there):
            waits("indices on the host")
        if not arrays:  # assigning to a slice is a copy, which may cross
            for value in tensors_in(args[2:]):
                check_copy(value, on_gpu(args[0]), False)
            return
        on_host = [x for x in (args[0], *tensors_in(args[2:])) if not on_gpu(x)]
    if name == "tolist":
        waits(name)
    in_place = name.endswith("_") and not name.endswith("__")
    for x in on_host:
        as_number = x.ndim == 0 and name not in ("stack", "cat") and not (in_place and x is tensors[0])
        refuse(not as_number, f"{name} mixes the GPU's tensors with one on the host, of shape {tuple(x.shape)}")


class Reads(TorchDispatchMode):
    """Sees, inside torch's own functions too, a value that is read or that decides a shape."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_):
            if any(index.dtype == torch.bool for index in tensors_in(args[1])):
                waits("a mask as an index")
        elif READ_VALUES.intersection(operation.tags):
            waits(operation)
        return operation(*args, **kwargs or {})


class Graph(TorchDispatchMode):
    """As a CUDA graph does, it repeats the recorded operations on the same memory, and with the same numbers."""

    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if not operation.is_view and operation.namespace == "aten" and torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        if self.replays == 1:  # unlike CUDA's, this recording has done the work
            return
        with torch._C.DisableTorchFunction():
            for operation, args, kwargs, result in self.operations:
                for old, new in zip(tensors_in(result), tensors_in(operation(*args, **kwargs)), strict=True):
                    old.copy_(new)


class Generator(torch.Generator):
    device = CPU

    def __new__(cls, device=CPU):
        generator = super().__new__(cls)
        generator.device = torch.device(device)
        return generator


class Post(pickle.Pickler):
    def persistent_id(self, value):
        refuse(any(map(on_gpu, tensors_in(value))), "Another process would get this tensor on the sender's GPU")


class OneOfMany(World):
    def gather(self, value):
        Post(io.BytesIO()).dump(value)
        return [value]


@pytest.fixture
def stand_in(monkeypatch):
    """While it lasts, commands find a GPU."""
    from fmrun.training.fit import FlowModule, Stream

    run, autocast, group = threading.Thread.run, torch.autocast.__init__, torch._C._group_tensors_by_device_and_dtype

    def run_by_the_rules(thread):
        with Rules():
            run(thread)

    def grouped(*args):
        """The optimisers' one look at devices that isn't made from Python."""
        return {(tensors_in(found)[0].device, dtype): found for (_, dtype), found in group(*args).items()}

    cuda = {name: MagicMock() for name in ("set_device", "device", "Stream", "stream", "current_stream")} | {
        "is_available": lambda: False,  # or other libraries would start the driver
        "device_count": lambda: 1,
        "get_device_properties": lambda device: MagicMock(total_memory=2**32),
        "is_bf16_supported": lambda **_: True,
        "default_generators": [torch.default_generator],
        "get_rng_state": lambda device: torch.get_rng_state(),
        "set_rng_state": lambda state, device: torch.set_rng_state(state),
        "CUDAGraph": Graph,
        "graph": lambda graph, **_: graph,
    }
    for name, value in cuda.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.autocast, "__init__", lambda self, device_type, *a, **k: autocast(self, "cpu", *a, **k))
    monkeypatch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)
    monkeypatch.setattr(threading.Thread, "run", run_by_the_rules)
    monkeypatch.setattr("fmrun.hardware.default_device", lambda: GPU)
    monkeypatch.setattr(World, "join", OneOfMany.join)
    monkeypatch.setattr(FlowModule, "training_step", hurried(FlowModule.training_step))
    monkeypatch.setattr(Stream, "block", hurried(Stream.block))
    with Rules():
        yield

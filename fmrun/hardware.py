"""What this machine does well."""

import ctypes
import os
import platform
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from fmrun.errors import require

CPU = torch.device("cpu")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
DEVICES_WITH_TF32 = {"cuda"}
# Rough rates in multiply-adds a second. A timing would be closer, but a seed must decide the result.
RATES = {"cpu": 5e10, "cuda": 2e13}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def usable_device(asked: torch.device | str | None) -> torch.device:
    device = torch.device(asked or default_device())
    require(
        device.type in RATES,
        f"device={str(device)!r} isn't supported: fmrun needs float64, on a CPU or a CUDA GPU. Use device='cpu'.",
    )
    return device


def native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Turn off TF32, to which a GPU rounds float32 convolutions by default: an error of 5e-4."""
    if device.type not in DEVICES_WITH_TF32:
        yield
        return
    backends: tuple[Any, ...] = (torch.backends.cudnn, torch.backends.cuda.matmul)
    allowed = [backend for backend in backends if backend.allow_tf32]
    for backend in allowed:
        backend.allow_tf32 = False
    try:
        yield
    finally:
        for backend in allowed:
            backend.allow_tf32 = True


def moved(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Only a copy from pinned memory leaves the host free while a GPU works through its queue."""
    return x.pin_memory().to(device, non_blocking=True) if x.is_cpu and device.type == "cuda" else x.to(device)


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """x weight^T + bias, with no gradient. On AMD CPUs oneDNN does it twice as fast as MKL, torch's usual choice."""
    if x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return F.linear(x.detach().to_mkldnn(), weight.detach(), bias).to_dense()
    return F.linear(x, weight, bias).detach()


def can_compile(device: torch.device) -> bool:
    compiler = shutil.which(os.environ.get("CXX", "g++"))
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(compiler and has_headers and (device.type == "cpu" or find_spec("triton")))


def compile_for(device: torch.device, network: torch.nn.Module) -> None:
    # torch's cache doesn't tell CPUs apart, and code made for narrower vectors corrupts memory on wider ones.
    own_tag = os.environ.get("TORCH_COMPILE_CACHE_KEY_TAG", "")
    torch.compiler.config.cache_key_tag = own_tag + torch.backends.cpu.get_cpu_capability()
    # On a CPU, compiled dropout takes three times as long as torch's own.
    network.compile(dynamic=False, options={"fallback_random": device.type == "cpu"})


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system at once, so every step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)

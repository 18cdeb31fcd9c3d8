"""Noise for sampling, in which example i depends on the seed and on i alone."""

import math

import numpy as np
import torch
from torch import Tensor


def standard_normal(seed: int, indices: range, shape: tuple[int, ...], stream: int = 0) -> Tensor:
    """Examples `indices` of an endless sequence. Each value takes one word, so the generator can skip ahead."""
    size = math.prod(shape)
    words = np.random.PCG64([seed, stream, 1]).advance(indices.start * size)
    uniform = torch.from_numpy(np.random.Generator(words).random((len(indices), *shape)))
    return torch.special.ndtri(uniform.clamp_(min=2.0**-54)).float()


def log_normal(x: Tensor) -> Tensor:
    """The standard normal log-density of each coordinate."""
    return -0.5 * (x.square() + math.log(2 * math.pi))

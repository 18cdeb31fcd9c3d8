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

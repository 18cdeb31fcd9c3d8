"""TorchCFM's MNIST recipe, strengthened, trained in full on a dataset. Its samples are cached, since it takes long.

python -m benchmarks.rival DATASET PATH, as in `fashion_mnist ~/data/fashion` or `folder ~/data/cifar`.
"""

import inspect
import sys
from collections import deque

import numpy as np
import torch
import yaml

from benchmarks import peers
from fmrun.files import cached, digest
from fmrun.hardware import keep_freed_memory
from fmrun.options import CONF, build

EPOCHS, BATCH_SIZE, SAMPLES, NFE = 3, 128, 2000, 20


def read(name, path=None):
    options = yaml.safe_load((CONF / "source" / f"{name}.yaml").read_text())
    return build("dataset", options | ({"path": path} if path else {}))


def schedule(data):
    """The rows of each step."""
    generator, whole = np.random.default_rng(0), len(data.train) // BATCH_SIZE * BATCH_SIZE
    return np.concatenate([generator.permutation(data.train)[:whole] for _ in range(EPOCHS)]).reshape(-1, BATCH_SIZE)


def sample(network, shape):
    """uint8 pictures, by the midpoint rule."""
    noise = torch.randn(SAMPLES, *shape, device=peers.DEVICE)
    x = torch.cat([peers.midpoint_states(network, part, NFE // 2)[-1] for part in noise.split(100)])
    return ((x + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()


def samples(data):
    def train(path):
        torch.manual_seed(0)
        shape = data.x.shape[3], *data.x.shape[1:3]
        batches = (
            torch.from_numpy(data.x[rows]).permute(0, 3, 1, 2).contiguous() / 127.5 - 1 for rows in schedule(data)
        )
        (average,) = deque(peers.train(peers.small_unet(shape).to(peers.DEVICE), peers.from_noise(batches)), maxlen=1)
        np.save(path, sample(average, shape))

    recipe = digest(EPOCHS, BATCH_SIZE, SAMPLES, NFE, *map(inspect.getsource, (peers.small_unet, peers.train)))
    return np.load(cached(f"rival/{data.fingerprint}-{recipe}.npy", train))


if __name__ == "__main__":
    keep_freed_memory()
    samples(read(*sys.argv[1:]))

"""TorchCFM's MNIST recipe, strengthened, trained in full on a dataset. It takes long, so its results are cached.

python -m benchmarks.rival DATASET PATH, as in `fashion_mnist ~/data/fashion` or `folder ~/data/cifar`.
"""

import copy
import inspect
import sys

import numpy as np
import torch
import yaml

from benchmarks import peers
from fmrun.files import cached, digest
from fmrun.hardware import keep_freed_memory, native_bfloat16
from fmrun.options import CONF, build

EPOCHS, BATCH_SIZE, SAMPLES, PASSES = 3, 128, 2000, 20
SNAPSHOT_SHARE = 1 / 16


def read(name, path=None):
    options = yaml.safe_load((CONF / "source" / f"{name}.yaml").read_text())
    return build("dataset", options | ({"path": path} if path else {}))


def schedule(data):
    """The rows of each step."""
    generator, whole = np.random.default_rng(0), len(data.train) // BATCH_SIZE * BATCH_SIZE
    return np.concatenate([generator.permutation(data.train)[:whole] for _ in range(EPOCHS)]).reshape(-1, BATCH_SIZE)


def shape_of(data):
    return data.x.shape[3], *data.x.shape[1:3]


def name_of(data):
    recipe = digest(EPOCHS, BATCH_SIZE, SNAPSHOT_SHARE, *map(inspect.getsource, (peers.small_unet, peers.train)))
    return f"rival/{data.fingerprint}-{recipe}"


def networks(data):
    """The final average, and an early one to guide it."""

    def train(path):
        torch.manual_seed(0)
        steps = schedule(data)
        batches = (torch.from_numpy(data.x[rows]).permute(0, 3, 1, 2).contiguous() / 127.5 - 1 for rows in steps)
        network = peers.small_unet(shape_of(data)).to(peers.DEVICE)
        averages = peers.train(network, peers.from_noise(batches), autocast=native_bfloat16(peers.DEVICE))
        for step, average in enumerate(averages, 1):
            if step == round(SNAPSHOT_SHARE * len(steps)):
                early = copy.deepcopy(average.state_dict())
        torch.save([average.state_dict(), early], path)

    for weights in torch.load(cached(f"{name_of(data)}.pt", train), map_location="cpu"):
        network = peers.small_unet(shape_of(data))
        network.load_state_dict(weights)
        yield network.to(peers.DEVICE).eval()


def samples(data, autoguidance=1.0):
    """uint8 pictures, by the midpoint rule. A guide takes half of the passes."""

    def draw(path):
        final, early = networks(data)

        def guided(t, x):
            return torch.lerp(early(t, x), final(t, x), autoguidance)

        field, steps = (final, PASSES // 2) if autoguidance == 1 else (guided, PASSES // 4)
        torch.manual_seed(0)
        noise = torch.randn(SAMPLES, *shape_of(data), device=peers.DEVICE)
        x = torch.cat([peers.midpoint_states(field, part, steps)[-1] for part in noise.split(50)])
        np.save(path, ((x + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy())

    return np.load(cached(f"{name_of(data)}-{digest(SAMPLES, PASSES, autoguidance)}.npy", draw))


if __name__ == "__main__":
    keep_freed_memory()
    samples(read(*sys.argv[1:]))

"""The peers' training loops, as their users write them. Prints the seconds of each step."""

import copy
import sys
import time

import torch
from torchcfm.conditional_flow_matching import ExactOptimalTransportConditionalFlowMatcher
from torchcfm.models.unet import UNetModel

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def small_unet(shape=(1, 28, 28)):
    """TorchCFM's MNIST network, strengthened: it attends at a quarter of the side, not over every pixel."""
    return UNetModel(dim=shape, num_channels=32, num_res_blocks=1, attention_resolutions=str(shape[1] // 4))


def cifar_unet():
    options = {"num_heads": 4, "num_head_channels": 64, "attention_resolutions": "16", "dropout": 0.1}
    return UNetModel(dim=(3, 32, 32), num_res_blocks=2, num_channels=128, channel_mult=[1, 2, 2, 2], **options)


class DiffusersDiT(torch.nn.Module):
    """DiT-S with patches of 4."""

    def __init__(self):
        from diffusers import DiTTransformer2DModel

        super().__init__()
        self.net = DiTTransformer2DModel(6, 64, in_channels=3, num_layers=12, sample_size=32, patch_size=4)

    def forward(self, t, x):
        return self.net(x, 1000 * t, torch.zeros_like(t, dtype=torch.long)).sample


NETWORKS = {"small": (small_unet, (1, 28, 28)), "cifar": (cifar_unet, (3, 32, 32)), "dit": (DiffusersDiT, (3, 32, 32))}


def train(network, batches, autocast=False):
    """Exact OT, Adam at its defaults and a power-function average. Yields the average after each step."""
    matcher = ExactOptimalTransportConditionalFlowMatcher(sigma=0.0)
    average, optimizer = copy.deepcopy(network).eval(), torch.optim.Adam(network.parameters())
    for step, x1 in enumerate(batches, 1):
        x1 = x1.to(DEVICE)
        t, x, velocity = matcher.sample_location_and_conditional_flow(torch.randn_like(x1), x1)
        optimizer.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=autocast):
            loss = (network(t, x) - velocity).square().mean()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.lerp_(weight, 1 - (1 - 1 / step) ** 17)
        yield average


def main(name, batch_size, steps, precision):
    make, shape = NETWORKS[name]
    batches = [torch.rand(int(batch_size), *shape) * 2 - 1] * int(steps)
    for _ in train(make().to(DEVICE), batches, precision == "bfloat16"):
        print(time.perf_counter())  # the next batch's OT waits for the device, so no step runs ahead


if __name__ == "__main__":
    main(*sys.argv[1:])

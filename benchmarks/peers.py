"""The peers' training loops, as their users write them. Prints the time at which each step ends."""

import copy
import json
import sys
import time

import torch
from torchcfm.conditional_flow_matching import ExactOptimalTransportConditionalFlowMatcher
from torchcfm.models import MLP
from torchcfm.models.unet import UNetModel

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
EXACT_OT = ExactOptimalTransportConditionalFlowMatcher(sigma=0.0)


def small_unet(shape):
    """TorchCFM's MNIST network, strengthened: it attends at a quarter of the side, not over every pixel."""
    return UNetModel(dim=shape, num_channels=32, num_res_blocks=1, attention_resolutions=str(shape[1] // 4))


def cifar_unet(shape):
    options = {"num_heads": 4, "num_head_channels": 64, "attention_resolutions": "16", "dropout": 0.1}
    return UNetModel(dim=shape, num_res_blocks=2, num_channels=128, channel_mult=[1, 2, 2, 2], **options)


class DiffusersDiT(torch.nn.Module):
    """DiT-S with patches of 4."""

    def __init__(self, shape):
        from diffusers import DiTTransformer2DModel

        super().__init__()
        self.net = DiTTransformer2DModel(6, 64, in_channels=shape[0], num_layers=12, sample_size=shape[1], patch_size=4)

    def forward(self, t, x):
        return self.net(x, 1000 * t, torch.zeros_like(t, dtype=torch.long)).sample


class Perceptron(MLP):
    """The network of TorchCFM's 2-D tutorials and of Tong et al."""

    def __init__(self):
        super().__init__(dim=2, time_varying=True)

    def forward(self, t, x):
        return super().forward(torch.cat([x, t.expand(len(x))[:, None]], 1))


NETWORKS = {"small": small_unet, "cifar": cifar_unet, "dit": DiffusersDiT}


def from_noise(batches):
    return ((torch.randn_like(x1 := batch.to(DEVICE)), x1) for batch in batches)


def train(network, pairs, matcher=EXACT_OT, autocast=False):
    """Adam at its defaults and a power-function average. Yields the average after each step."""
    average, optimizer = copy.deepcopy(network).eval(), torch.optim.Adam(network.parameters())
    for step, (x0, x1) in enumerate(pairs, 1):
        t, x, velocity = matcher.sample_location_and_conditional_flow(x0, x1)
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast):
            loss = (network(t, x) - velocity).square().mean()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.lerp_(weight, 1 - (1 - 1 / step) ** 17)
        yield average


@torch.no_grad()
def midpoint_states(network, x, steps):
    states, h = [x], 1 / steps
    for t in torch.arange(steps, device=x.device) * h:
        x = x + h * network(t + h / 2, x + h / 2 * network(t, x))
        states.append(x)
    return torch.stack(states)


def main(name, shape, batch_size, steps, precision):
    batches = [torch.rand(batch_size, *shape) * 2 - 1] * steps
    for _ in train(NETWORKS[name](shape).to(DEVICE), from_noise(batches), autocast=precision == "bfloat16"):
        print(time.perf_counter())  # the next batch's OT waits for the device, so no step runs ahead


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))

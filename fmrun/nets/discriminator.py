"""A small network that tells real examples from generated ones."""

import math

from torch import Tensor, nn

from fmrun.nets.convolutions import CONVOLUTIONS, convolution

FIRST_WIDTH, WIDTH, HIDDEN, LAST_SIDE = 32, 64, 128, 5


class Discriminator(nn.Module):
    """The logit (n,) that an example is real. Grids are halved by convolutions, and then all is seen at once."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.halvings = nn.Sequential()
        while (axes := len(shape) - 1) in CONVOLUTIONS and max(shape[1:]) > LAST_SIDE:
            width = WIDTH if self.halvings else FIRST_WIDTH
            self.halvings.extend([convolution(axes, shape[0], width, 4, stride=2), nn.LeakyReLU(0.2)])
            shape = width, *(side // 2 + 1 for side in shape[1:])
        self.whole = nn.Sequential(
            nn.Linear(math.prod(shape), HIDDEN), nn.LeakyReLU(0.2), nn.Linear(HIDDEN, HIDDEN), nn.LeakyReLU(0.2)
        )
        self.head = nn.Linear(HIDDEN, 1)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.kaiming_normal_(weight)  # torch's own start shrinks the signal, and learns late

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.whole(self.halvings(x).flatten(1))).squeeze(1)

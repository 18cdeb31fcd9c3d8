"""What a network has made of its input by the time that it writes its output."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from fmrun.nets.convolutions import CONVOLUTIONS

OUTPUT_LAYERS = ("head", "conv_out")
CONVOLUTION = tuple(CONVOLUTIONS.values())


def output_layer(network: nn.Module) -> nn.Module:
    """By its name, or else the last layer that has a matrix."""
    named = [layer for name, layer in network.named_modules() if name.rpartition(".")[2] in OUTPUT_LAYERS]
    return (named or [layer for layer in network.modules() if isinstance(layer, (nn.Linear, *CONVOLUTION))])[-1]


@contextmanager
def last_features(network: nn.Module) -> Iterator[list[Tensor]]:
    """A list that gains the features (n, positions, width) of each pass."""
    found: list[Tensor] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        is_grid = inputs[0].ndim > 3 or any(isinstance(part, CONVOLUTION) for part in layer.modules())
        features = inputs[0].movedim(1, -1) if is_grid else inputs[0]
        found.append(features.reshape(len(features), -1, features.shape[-1]))

    with output_layer(network).register_forward_pre_hook(note):
        yield found

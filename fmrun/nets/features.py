"""What a network has made of its input by the time that it writes its output."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

OUTPUT_LAYERS = ("head", "conv_out")


def output_layer(network: nn.Module) -> nn.Module:
    """By its name, or else the last layer that has a matrix."""
    named = [layer for name, layer in network.named_modules() if name.rpartition(".")[2] in OUTPUT_LAYERS]
    return (named or [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)])[-1]


@contextmanager
def last_features(network: nn.Module) -> Iterator[list[Tensor]]:
    """A list that gains the features (n, positions, width) of each pass."""
    found: list[Tensor] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        features = inputs[0].movedim(1, -1) if inputs[0].ndim > 3 else inputs[0]
        found.append(features.reshape(len(features), -1, features.shape[-1]))

    with output_layer(network).register_forward_pre_hook(note):
        yield found

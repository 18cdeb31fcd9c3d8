import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fmrun.training.module import FlowModule

# What makes a host wait for a GPU: reading a value, or a result whose shape depends on values.
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.append(operation)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "words",
    [
        "architecture=unet micro_batch=3",
        "architecture=dit interpolant=vp target=noise weighting=min_snr",
        "architecture=mmdit interpolant=bridge coupling=ot",
        "objective=meanflow",
    ],
)
def test_a_step_reads_no_value_back(fmrun, monkeypatch, words):
    step, watches = FlowModule.training_step, []

    def watched(self, batch):
        with Watch() as watch:
            watches.append(watch)
            return step(self, batch)

    monkeypatch.setattr(FlowModule, "training_step", watched)
    fmrun("train", "dataset=digits", "steps=2", "batch_size=8", *words.split())
    operations = watches[-1].operations
    assert len(operations) > 100
    assert not [operation for operation in operations if WAITING & set(operation.tags)]


def test_lightning_still_has_the_private_method_that_is_turned_off():
    from lightning import Trainer

    assert callable(Trainer(barebones=True).fit_loop.epoch_loop._broadcast_sigterm_tensor)

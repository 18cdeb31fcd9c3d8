import pytest
import torch

from fmrun.training.muon import Muon


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (24, 5, 3, 3)])
def test_muon_agrees_with_torchs_on_flattened_kernels(shape):
    start = torch.randn(shape)
    ours = start.clone(memory_format=torch.channels_last if len(shape) == 4 else None).requires_grad_()
    theirs = start.flatten(1).clone().requires_grad_()
    optimizers = (
        Muon([ours], 0.1, 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (ours - start).norm()

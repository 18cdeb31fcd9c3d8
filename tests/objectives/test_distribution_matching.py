import pytest
import torch
from torch import nn

from fmrun.flow import Flow, Linear
from fmrun.nets.discriminator import Discriminator
from fmrun.objectives import Batch, Flows, distribution_matching
from fmrun.objectives.distribution_matching import DistributionMatching, TeacherCopy

SIGMA = 2


def towards_normal(deviation):
    def velocity(x, t, cond):
        return x * ((t * deviation**2 - (1 - t)) / ((1 - t) ** 2 + (t * deviation) ** 2))[:, None]

    return Flow(velocity, Linear())


@pytest.mark.parametrize("start", [0.5, 1.8, 2.0, 2.2, 5.0])
def test_with_an_exact_critic_a_scale_moves_towards_the_datas(monkeypatch, start):
    monkeypatch.setattr(distribution_matching, "GAN_GRADIENT_RMS", 0)
    theta, (x0, x1, z) = torch.tensor(start, requires_grad=True), torch.randn(3, 4000, 1)
    student = Flow(lambda x, t, cond: (theta - 1) * x, Linear())
    objective = DistributionMatching(1, (1,), TeacherCopy(nn.Module(), towards_normal(start)))
    batch = Batch(x0, SIGMA * x1, torch.rand(4000), z, {})
    losses = objective.losses(batch, Flows(student, student, towards_normal(float(SIGMA))))
    sum(losses.values()).backward()
    assert theta.grad.sign() == torch.tensor(start - SIGMA).sign()


def test_a_trained_adversary_pushes_towards_the_real_examples():
    objective = DistributionMatching(1, (2,), TeacherCopy(nn.Module(), towards_normal(1)))
    optimizer = torch.optim.Adam(objective.parameters())
    for _ in range(30):
        loss, gradient = objective.gan_loss(torch.randn(200, 2), torch.randn(200, 2) + torch.tensor([3, 0]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.testing.assert_close(-gradient.mean(0) / gradient.norm(dim=1).mean(), torch.eye(2)[0], atol=0.25, rtol=0)


@pytest.mark.parametrize("shape", [(1,), (7, 3), (1, 1, 40), (3, 9, 31), (4, 5, 5)])
def test_the_adversary_sees_every_value_of_any_shape(shape):
    x = torch.randn(3, *shape, requires_grad=True)
    logits = Discriminator(shape)(x)
    assert logits.shape == (3,)
    assert torch.autograd.grad(logits.sum(), x)[0].all()

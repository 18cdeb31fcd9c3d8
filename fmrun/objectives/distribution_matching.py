"""Distribution matching with a GAN loss (DMD2: Yin et al., arXiv 2405.14867), on the linear path."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.flow.flow import Flow, scaled
from fmrun.nets.discriminator import Discriminator
from fmrun.objectives.fixed_steps import FixedSteps
from fmrun.objectives.objective import Batch, Flows

EARLIEST, LATEST = 0.02, 0.97
GAN_GRADIENT_RMS = 0.5  # in the units of `matching_gradient`
DISCRIMINATOR_WEIGHT = 0.1  # of its loss. That sets only its share of the clipped gradient, as optimisers normalise


class TeacherCopy(NamedTuple):
    """A copy of the teacher that goes on training."""

    network: nn.Module
    flow: Flow


class DistributionMatching(FixedSteps):
    """A critic (the fake score) denoises the student's samples, which move from its estimate towards the teacher's.

    A critic soon denoises better than a frozen teacher, and the student drifts towards the teacher's errors. So where
    there are real examples, `teacher` learns on from them at the same pace, and the errors of the two cancel.

    A batch's x0 is the student's noise, x1 a real example, and z the noise that is added to both.
    """

    lr_factor = 8.0  # the critic and the discriminator have to keep up with the student
    replayable = False  # a guided teacher looks at the times

    def __init__(
        self,
        nfe: int,
        shape: tuple[int, ...],
        critic: TeacherCopy,
        teacher: TeacherCopy | None = None,
        floor: float = 0,
    ) -> None:
        super().__init__(nfe)
        self.critic, self.teacher, self.earliest = critic, teacher, max(EARLIEST, floor)
        self.networks = nn.ModuleList(each.network for each in (critic, teacher) if each)
        self.adversary = Discriminator(shape)

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        assert flows.teacher and batch.z is not None
        generated, noise, cond = self.generate(flows.trained, batch), batch.z, batch.cond
        x = generated.detach()  # so that the others' losses don't train the student
        t = self.earliest + (LATEST - self.earliest) * batch.t
        x_t = self.critic.flow.interpolate(noise, x, t)
        v_critic = self.critic.flow.predict(x_t, t, cond)
        # Under little noise the discriminator judges detail, and under much the shares of the modes.
        instance_noise = scaled(0.1 + 1.2 * (1 - t) ** 2, noise)
        adversarial, gan_gradient = self.gan_loss(x + instance_noise, batch.x1 + instance_noise)
        with torch.no_grad():
            by_teacher, by_critic = (x_t + scaled(1 - t, v) for v in (flows.teacher.predict(x_t, t, cond), v_critic))
            target = x - matching_gradient(x, by_critic, by_teacher, t) - gan_gradient
        losses = {
            "student": F.mse_loss(generated, target) / 2,
            "critic": F.mse_loss(v_critic, x - noise),
            "adversarial": DISCRIMINATOR_WEIGHT * adversarial,
        }
        if self.teacher:
            v_teacher = self.teacher.flow.predict(self.teacher.flow.interpolate(noise, batch.x1, t), t, cond)
            losses["teacher"] = F.mse_loss(v_teacher, batch.x1 - noise)
        return losses

    def generate(self, student: Flow, batch: Batch) -> Tensor:
        x = batch.x0
        for step in range(self.nfe):
            x = x + student.predict(x, torch.full_like(batch.t, step / self.nfe), batch.cond) / self.nfe
        return x

    def gan_loss(self, fake: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's loss, and the generator's gradient at each fake example, with its size normalised."""
        on_fake, on_real = self.adversary(fake.requires_grad_()), self.adversary(real)
        (gradient,) = torch.autograd.grad(-on_fake.sum(), fake, retain_graph=True)
        normalised = GAN_GRADIENT_RMS * math.sqrt(fake[0].numel()) * F.normalize(gradient.flatten(1))
        weight = 2 * (-on_fake.detach()).sigmoid()  # as in the non-saturating loss
        return (F.softplus(on_fake) + F.softplus(-on_real)).mean(), scaled(weight, normalised.view(fake.shape))


def matching_gradient(x: Tensor, by_critic: Tensor, by_teacher: Tensor, t: Tensor) -> Tensor:
    """That of KL(student | teacher) at x, from their estimates of x, in units of the teacher's error."""
    error = (x - by_teacher).abs().flatten(1).mean(1)
    return scaled(1 / error.maximum((1 - t) / 10), by_critic - by_teacher)  # a point's error may be next to nothing

"""A student as it begins, and what trains it."""

import copy
from dataclasses import replace

import torch
from torch import nn

from fmrun.flow.flow import Flow
from fmrun.flow.guidance import UNGUIDED, Guide
from fmrun.flow.straighten import on_linear_path
from fmrun.model.model import Model
from fmrun.nets.frozen import frozen_weights
from fmrun.objectives.distribution_matching import DistributionMatching, TeacherCopy
from fmrun.seeds import Purpose, derive
from fmrun.settings.distill import DistillSettings


def first_student(teacher: Model, settings: DistillSettings) -> Model:
    """With the teacher's weights."""
    is_flow_map = settings.method == "flow_map"
    objective = {"name": "meanflow"} if is_flow_map else {"name": "fixed_steps", "nfe": settings.nfe}
    spec = teacher.spec.student(settings.guidance, objective)
    spec = replace(spec, two_times=spec.two_times or is_flow_map)
    torch.manual_seed(derive(settings.seed, Purpose.OBJECTIVE))
    student = teacher.with_spec(spec)
    network = spec.build_network(frozen=frozen_weights(teacher.network))
    network.load_state_dict(network.state_dict() | student.network.state_dict())
    return replace(student, network=without_dropout(network).to(teacher.device).eval())


def guided_flow(teacher: Model, guide: Guide, settings: DistillSettings) -> Flow:
    flow = teacher.flow(settings.precision)
    floor = teacher.spec.floor if settings.method == "flow_map" else 0.0  # matching keeps away from those times
    return on_linear_path(flow.with_network(guide.wrap(flow.net)), floor)


def distribution_matching(teacher: Model, guide: Guide, settings: DistillSettings) -> tuple[DistributionMatching, Flow]:
    """The objective, and the flow that it matches."""

    def teacher_copy() -> TeacherCopy:
        network = without_dropout(copy.deepcopy(teacher.with_spec(teacher.spec.student()).network)).requires_grad_()
        return TeacherCopy(network, guided_flow(replace(teacher, network=network), UNGUIDED, settings))

    trained = teacher_copy() if settings.use_data else None
    torch.manual_seed(derive(settings.seed, Purpose.OBJECTIVE))
    objective = DistributionMatching(
        settings.nfe, tuple(teacher.spec.shape), teacher_copy(), trained, teacher.spec.floor
    )
    return objective, guided_flow(replace(teacher, network=trained.network) if trained else teacher, guide, settings)


def without_dropout(network: nn.Module) -> nn.Module:
    """A student's own randomness would be gone when it is sampled, and a critic's is noise in its gradient."""
    for layer in network.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
    return network

import numpy as np
import pytest
import torch

from fmrun.conditions import Values
from fmrun.errors import UserError
from fmrun.exchange.kinds import exporter
from fmrun.flow.choice import SolverRequest
from fmrun.hardware import CPU
from fmrun.model.model import Model
from fmrun.model.spec import LINEAR, Spec


def untrained(architecture, shape, kind, **more):
    modality = {"name": kind, "codec": {"name": "standardize", "mean": 0.0, "scale": 1.0}}
    spec = Spec(shape, modality, architecture, LINEAR, "velocity", True, [1.0, 1.0], 1.0, **more)
    return Model(spec, spec.build_network().eval(), CPU)


def test_a_label_may_be_a_numpy_integer():
    condition = {"name": "class", "dropout": 0.1, "classes": ["cat", "dog"], "counts": [1, 1]}
    model = untrained({"name": "mlp"}, [2], "points", condition=condition)
    np.testing.assert_array_equal(model.sample(2, 1, label=np.int64(1)), model.sample(2, 1, label=1))


def test_an_adaptive_solver_inpaints_in_float32(monkeypatch):
    monkeypatch.setattr("fmrun.model.model.native_bfloat16", lambda device: True)
    model, autocast = untrained({"name": "unet"}, [1, 4, 4], "fields"), set()
    model.network.register_forward_pre_hook(lambda *_: autocast.add(torch.is_autocast_enabled("cpu")))
    pipeline = model.pipeline(conditions=Values.of(known=torch.zeros(1, 1, 4, 4), is_known=torch.ones(1, 1, 4, 4)))
    field = pipeline.for_sampler(model.sampler(SolverRequest({"name": "dopri5"}))).field(range(1))
    field(pipeline.starts(range(1)), torch.tensor(0.5))
    assert autocast == {False}


def test_a_reflowed_flow_map_is_refused_for_diffusers():
    pytest.importorskip("diffusers")
    architecture = {"name": "diffusers", "train_steps": 10}
    teacher = untrained(architecture, [1, 4, 4], "fields", objective={"name": "meanflow"}, two_times=True)
    with pytest.raises(UserError, match="second time"):
        exporter(teacher.with_spec(teacher.spec.student()))

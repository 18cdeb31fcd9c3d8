import numpy as np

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

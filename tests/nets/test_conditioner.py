import pytest
import torch

from fmrun.nets.conditioner import Conditioner

INPUTS = {"label": {"classes": 2}, "text": {"text_width": 3}, "vector": {"vector_width": 5}}


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "label"), ("", "text"), ("", "label text vector"), ("label", "label text"), ("vector", "label vector")],
)
def test_fine_tuning_with_more_conditions_starts_as_the_parent(before, after):
    def built(names):
        return Conditioner(8, **{key: value for name in names.split() for key, value in INPUTS[name].items()})

    values = {"label": torch.tensor([0, 1]), "text": torch.randn(2, 4, 3), "vector": torch.randn(2, 5)}
    parent, child, t = built(before), built(after), torch.rand(2)
    torch.nn.init.normal_(parent.null)
    child.continue_from(parent, "ab", "ab")
    theirs, ours = (
        conditioner(t, {name: values[name] for name in names.split()} | {"mask": torch.ones(2, 4, dtype=torch.bool)})
        for conditioner, names in ((parent, before), (child, after))
    )
    torch.testing.assert_close(ours, theirs)

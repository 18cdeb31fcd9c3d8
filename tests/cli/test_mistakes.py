import os
import subprocess
import sys

import numpy as np
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from fmrun.cli.arguments import Arguments
from fmrun.cli.main import run
from fmrun.cli.quoting import quote_text
from fmrun.settings import COMMANDS
from tests.commands import TINY, samples


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("trian", "Did you mean train?"),
        ("train stpes=3", "'stpes'. Did you mean steps?"),
        ("train +stpes=3", "stpes=3: there is no such setting"),
        ("train steps", "Expected key=value"),
        ("train coupling=optimal", "no coupling 'optimal'. Choose from independent, ot, paired, sinkhorn"),
        ("train coupling=ot coupling.regularization=0.1", "coupling.regularization"),
        ("train coupling=ot +coupling.regularization=0.1", "regularization"),
        ("train coupling=ot coupling.batch_size=300", "multiple or a divisor"),
        ("train seed=0,1", "Add -m"),
        ("train steps=0", "steps=0"),
        ("train lr=fast", "lr=fast"),
        ("train steps=5 minutes=1", "not both"),
        ("train interpolant.sigma_min=abc", "interpolant.sigma_min='abc'"),
        ("train interpolant=custom interpolant.a=1-t interpolant.b=t/2", "b(1) = 0.5"),
        ("train dataset=array", "Give dataset.path="),
        ("train dataset=array dataset.path=missing.npy", "missing.npy"),
        ("train dataset=array dataset.path=missing.npy target=score coupling=ot", "target=score needs"),
        ("train architecture=unet", "architecture=mlp"),
        ("train condition=text", "needs captions"),
        ("train source=digits", "same shape"),
        ("train nodes=2", "torchrun or srun"),
        ("train eval.nfe=4", "without then=[eval]"),
        ("train then=[evaluate]", "then=evaluate"),
        ("train then=[eval] eval.nfe=3 eval.solver=heun", "can't spend eval.nfe=3"),
        ("train then=[eval] eval.features=dinov2-small", "needs grey or RGB pictures"),
        ("train then=[reflow,tune] reflow.distill=1", "tune needs a flow"),
        ("train resume=nowhere", "doesn't exist"),
        ("sample", "Give ckpt="),
        ("sample ckpt=RUN source=moons", "starts from noise"),
        ("reflow ckpt=RUN then=[distill]", "then=distill isn't one of"),
        ("train condition=[class]", "two or more"),
        ("train condition=class condition.dropout=1", "condition.dropout=1"),
        ("train +objective.weight=2", "doesn't take these options"),
        ("sample ckpt=nowhere", "doesn't exist"),
        ("sample ckpt=RUN nfe=0", "nfe=0"),
        ("sample ckpt=RUN interpolant=trig", "come from its checkpoint"),
        ("sample ckpt=RUN solver=dopri5 nfe=4", "adaptive"),
        ("sample ckpt=RUN label=cat", "trained with condition=none"),
        ("sample ckpt=RUN guidance=2", "trained with a condition"),
        ("sample ckpt=RUN invert=true", "start=FILE"),
        ("eval", "ckpt=RUN"),
        ("eval ckpt=RUN solver=[euler,oiler]", "no solver 'oiler'"),
        ("eval ckpt=RUN features=none", "Give reference_nfe"),
        ("eval ckpt=RUN reference_nfe=64", "more than the nfe=64"),
        ("eval ckpt=RUN reference_nfe=99 solver=sde", "random paths"),
        ("train experiment=results/reflow out=RUN", "holds a run"),
        ("eval ckpt=RUN dataset=digits", "shape"),
        ("eval samples=x.npy dataset=moons guidance=2", "doesn't apply to samples="),
        ("sample ckpt=RUN +solver.order=3", "takes no options"),
        ("reflow ckpt=RUN pair_share=0.5", "divides minutes="),
        ("train logger=wandb logger.mode=ofline", "logger.mode=ofline"),
        ("train resume=RUN minutes=0.001", "is less than"),
        ("train resume=RUN/config.yaml", "checkpoints/last.ckpt"),
        ("report runs=.", "holds no runs"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(refused, trained, line, expected):
    assert expected in refused(*line.replace("RUN", str(trained)).split())


def test_nan_in_the_data(refused, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[0, 1], [np.nan, 2]]))
    assert "NaN" in refused("train", "dataset=array", "dataset.path=x.npy")


def test_results_are_never_overwritten(refused, trained):
    before = (trained / "checkpoints/last.ckpt").read_bytes()
    assert "never overwritten" in refused("train", *TINY, f"out={trained}")
    assert (trained / "checkpoints/last.ckpt").read_bytes() == before


def test_awkward_paths(fmrun, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    name = "é a=b, (c) [d] #2 'x' ${HOME}"
    np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).normal(size=(50, 2)))
    fmrun("train", "dataset=array", f"dataset.path=~/{name}.npy", "steps=2", out=f"~/{name}")
    assert run(["train", f"resume={name}", "steps=3"]) == 0
    fmrun("sample", f"ckpt={name}", "n=3", out="2026")
    assert samples(tmp_path / "2026").shape == (3, 2)


@given(st.text(" ab\\${}'\",=()é", min_size=1).map(lambda text: f"a{text}"))
def test_text_survives_hydra(text):
    (override,) = OverridesParser.create().parse_overrides([f"prompt={quote_text(text, False)}"])
    assert OmegaConf.create({"prompt": override.value()}).prompt == text


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("dataset.columns=[a b,c],null", "dataset.columns=['a b','c'],null"),
        ("sample.label=[1,2],3", "sample.label=['1','2'],'3'"),
        ("sample.prompt=red, round", "sample.prompt='red, round'"),
        ("interpolant.a=1-t,cos(t)", "interpolant.a='1-t','cos(t)'"),
        ("objective.a=1,2", "objective.a=1,2"),
        ("objective.weights=[1,0.5]", "objective.weights=[1,0.5]"),
    ],
)
def test_a_sweep_quotes_only_what_is_text(word, expected):
    assert Arguments.parse(["-m", word]).for_hydra("train") == [expected]


def test_help_needs_neither_torch_nor_hydra():
    script = "import sys; from fmrun.cli.main import run; run(['--help'])\n"
    script += f"for command in {list(COMMANDS)}: run([command, '--help'])\n"
    script += "assert not {'torch', 'hydra'} & set(sys.modules)"
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert text.count("Examples:") == 1 + len(COMMANDS)
    assert "independent, ot, paired, sinkhorn" in text


@pytest.mark.parametrize(
    ("words", "shown", "hidden"),
    [
        ("train dataset=table", "dataset.path=???", "dataset.noise"),
        ("train dataset=folder", "architecture.multipliers=null", "architecture.octaves"),
        ("train experiment=cifar10", "time.std=1.2", "dataset.noise"),
        ("train experiment=cifar10", "steps=200000", "batch_size=null"),
        ("train experiment=latent_dit", "architecture.rotary=", "architecture.multipliers"),
        ("train experiment=results/moons_to_ring", "dataset       gaussians8,", "dataset       moons,"),
        ("sample solver=dopri5", "solver.tolerance=", "solver.order"),
    ],
)
def test_help_shows_the_settings_of_what_is_chosen(words, shown, hidden, capsys):
    assert run([*words.split(), "--help"]) == 0
    text = capsys.readouterr().out
    assert shown in text and hidden not in text


@pytest.mark.parametrize(
    ("line", "expected"),
    [("fmrun s", "sample"), ("fmrun train coupling=s", "coupling=sinkhorn"), ("fmrun sample nf", "nfe=")],
)
def test_completion(line, expected, monkeypatch, capsys):
    monkeypatch.setitem(os.environ, "COMP_LINE", line)
    assert run(["-sc", "query=bash"]) == 0
    assert capsys.readouterr().out.split() == [expected]

import os

import pytest
import torch

from fmrun.hardware import CPU, can_compile
from tests.commands import assert_same_state, start

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not can_compile(CPU), reason="needs a compiler")]
WORDS = ["train", "dataset=gmm", "steps=4", "architecture.width=24", "architecture.depth=1"]


def test_compiling_changes_nothing_in_a_cache_that_another_kind_of_cpu_filled(fmrun, tmp_path):
    graphs = []
    for capability in ("default", torch.backends.cpu.get_cpu_capability().lower()):
        variables = {"ATEN_CPU_CAPABILITY": capability, "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
        process = start(*WORDS, "compile=true", f"out={tmp_path / capability}", env=os.environ | variables)
        output, _ = process.communicate()
        assert process.returncode == 0, output
        graphs.append(len(list(tmp_path.glob("cache/fxgraph/*/*"))))
    assert graphs[1] == 2 * graphs[0] > 0
    assert_same_state(tmp_path / capability, fmrun(*WORDS, "compile=false"), tolerance=1e-4)

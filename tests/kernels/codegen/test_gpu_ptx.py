"""NVIDIA's assembler accepts the built-in models' kernels, and keeps their rows in registers."""

import re
import shutil
import subprocess
from functools import cache
from importlib import metadata

import pytest
from kernels.gpu_programs import MODELS, traced_step

from nearhop.kernels.codegen import grid, ptx
from nearhop.kernels.spec import NEIGHBOUR
from nearhop.kernels.sweep import sweeps_in


@cache
def ptxas():
    for wheel in metadata.distributions(name="nvidia-cuda-nvcc-cu12"):
        return next(file.locate() for file in wheel.files if file.stem == "ptxas")
    return shutil.which("ptxas")


def kernels_of(model, hidden):
    for sweep in dict(sweeps_in(traced_step(model, "jit", hidden).jaxpr)):
        dtypes = tuple(node.dtype for node in sweep.flow.inputs)
        yield sweep, ptx.assembly(grid.generate(sweep, dtypes).ir)


@pytest.mark.parametrize("hidden", [64, 180, 256])
@pytest.mark.parametrize("model", MODELS)
def test_kernels_assemble_without_spills(model, hidden, tmp_path):
    if not ptxas():
        pytest.skip("there is no ptxas; NVIDIA's wheel of it does not cover this platform")
    source, count = tmp_path / "kernels.ptx", 0
    for _, text in kernels_of(model, hidden):
        source.write_text(text)
        for card in ("sm_80", "sm_90"):
            command = [ptxas(), "-v", f"-arch={card}", source, "-o", tmp_path / "kernels.cubin"]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            in_memory = re.findall(r"(\d+) bytes (?:stack frame|spill)", report)
            assert in_memory == ["0"] * 3 * len(grid.ENTRIES), report
            count += 1
    assert count >= 4


@pytest.mark.parametrize("hidden", [64, 180, 256])
@pytest.mark.parametrize("model", MODELS)
def test_wide_loads_exact_rounding_and_no_atomics_on_results(model, hidden):
    wide = 0
    for sweep, text in kernels_of(model, hidden):
        tasks = text[text.index(".entry sweep") : text.index(".entry bundle")]
        if any(node.size == hidden and NEIGHBOUR in node.scopes for node in sweep.flow.inputs):
            assert len(re.findall(r"ld\.global\.nc\.v4\.[bf]32", tasks)) >= -(-hidden // 128)
            wide += 1
        assert len(re.findall(r"\b(?:atom|red)\.", text)) == 1  # the counter
        # The assembler may fuse these unless they name a rounding, and ties would then be lost.
        assert not re.search(r"\b(add|sub|mul)\.f32", text)
    assert wide

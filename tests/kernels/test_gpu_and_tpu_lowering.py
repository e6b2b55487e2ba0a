"""Training steps lower for accelerators on any machine, and the platform picks the back end."""

import re

import jax
import numpy as np
import pytest
from kernels.gpu_programs import MODELS, traced_step
from kernels.graphs import graph

import nearhop
from nearhop.kernels.sweep import backends_used


def lowered(traced, platform):
    return traced.lower(lowering_platforms=(platform,)).as_text()


def custom_calls(text):
    """A host callback is a custom call too."""
    return re.findall(r"custom_call @([\w.]+)", text)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("model", MODELS)
def test_the_xla_path_is_plain_static_and_precise(model, platform):
    text = lowered(traced_step(model, "auto"), platform)
    assert not custom_calls(text)
    assert not re.search(r"stablehlo\.(send|recv|infeed|outfeed)|tensor<[^>]*\?", text)
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products and all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert re.search(r"stablehlo\.scatter.*indices_are_sorted = true", text)


@pytest.mark.parametrize("model", MODELS)
def test_generated_kernels_lower_for_cuda_without_a_driver(model):
    traced = traced_step(model, "jit")
    calls = custom_calls(lowered(traced, "cuda"))
    assert calls and all(name.startswith("nearhop_gpu_") for name in calls)
    assert backends_used(traced.jaxpr, "gpu") == {"jit"}


def test_generated_kernels_are_refused_on_a_tpu():
    with pytest.raises(nearhop.NearhopError, match="no generated kernels for tpu"):
        lowered(traced_step("GCN", "jit"), "tpu")


def test_one_trace_takes_each_platforms_own_back_end():
    traced = traced_step("GCN", "auto")
    assert custom_calls(lowered(traced, "cpu")) and not custom_calls(lowered(traced, "tpu"))


def test_attention_is_one_call_and_can_be_exported():
    def attend(adj, logits, values):
        def message(src, dst, _):
            return jax.nn.leaky_relu(src[0] + dst), src[1]

        return nearhop.propagate(adj, message, (logits, values), logits, None, "softmax", "jit")

    args = nearhop.adjacency(*graph("hubs", 9, 9, 40), 9), np.ones((9, 4)), np.ones((9, 4, 16))
    (name,) = custom_calls(lowered(jax.jit(attend).trace(*args), "cuda"))
    allowed = [jax.export.DisabledSafetyCheck.custom_call(name)]
    exported = jax.export.export(jax.jit(attend), platforms=["cuda"], disabled_checks=allowed)
    assert custom_calls(exported(*args).mlir_module()) == [name]

import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import dense
from kernels.graphs import graph

import nearhop
from nearhop.kernels.backends import cpu
from nearhop.kernels.codegen import native
from nearhop.kernels.sweep import sweeps_in


def attention(nodes, edges):
    """The gradient of an attention layer, traced."""

    def loss(x, y, w, a, adj):
        return adj.propagate(dense.probe("softmax", a), x, y, w, "softmax").sum()

    adj = nearhop.adjacency(*graph("hubs", nodes, nodes, edges), nodes)
    *arrays, _ = dense.probe_inputs(np.random.default_rng(0), nodes, nodes, edges, 21)
    return jax.jit(jax.grad(loss, (0, 1, 2, 3))).trace(*arrays, adj)


def kernels(traced, processor):
    return [
        cpu.generate(sweep, tuple(node.dtype for node in sweep.flow.inputs), processor).ir
        for sweep, _ in sweeps_in(traced.jaxpr)
    ]


def targets(traced):
    return set(re.findall(r"custom_call @(nearhop_\w+)", traced.lower().as_text()))


def test_kernels_depend_on_the_widths_and_not_on_the_graph():
    small = targets(attention(9, 30))
    assert len(small) == 3 and small == targets(attention(700, 20_000))


def test_the_code_that_runs_is_for_the_chosen_processor(generated):
    traced, processor = attention(9, 30), native.host()
    sources = kernels(traced, processor)
    assert targets(traced) == {f"nearhop_{native.fingerprint(ir, processor)}" for ir in sources}
    if processor.name == "haswell":
        machine = processor.machine()
        assembly = machine.emit_assembly(native.optimised(sources[0], machine))
        assert "%ymm" in assembly and "%zmm" not in assembly


def test_neon_code_compiles():
    neon = native.Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
    x, adj = np.ones((3, 7), jnp.bfloat16), nearhop.adjacency([0], [1], 3)
    other = jax.jit(lambda x: adj.propagate(lambda s, d, e: jnp.sin(s * d), x, x, reduce="max"))
    sources = kernels(attention(9, 30), neon) + kernels(other.trace(x), neon)
    assert len(sources) == 4
    for ir in sources:
        code = native.object_code(ir, neon)
        assert code[:4] == b"\x7fELF" and int.from_bytes(code[18:20], "little") == 183  # AArch64


DIGEST = """
import hashlib, os, sys
os.sched_setaffinity(0, map(int, sys.argv[1:]))
import jax, numpy as np, nearhop

rng = np.random.default_rng(0)
adj = nearhop.adjacency(*(rng.random((2, 100_000)) ** 6 * 500).astype(int), 500, split="merge")
x, a = rng.standard_normal((500, 40), np.float32), rng.standard_normal(40, np.float32)

def both(adj, x, a):
    def forward(x, a):
        return adj.propagate(lambda s, d, e: ((s * d).sum(), s * a), x, x, None, "softmax", "jit")

    out, pull_back = jax.vjp(forward, x, a)
    return out, *pull_back(x)

runs = {b"".join(a.tobytes() for a in jax.jit(both)(adj, x, a)) for _ in range(5)}
print(*(hashlib.sha256(run).hexdigest() for run in runs))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="chooses cores as Linux does")
def test_one_core_and_two_give_the_same_bits():
    cores = list(map(str, os.sched_getaffinity(0)))[:2]
    if len(cores) < 2:
        pytest.skip("only one core is available")
    one, two = (
        subprocess.check_output([sys.executable, "-c", DIGEST, *chosen]).split()
        for chosen in (cores[:1], cores)
    )
    assert len(one) == 1 and one == two

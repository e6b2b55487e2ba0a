"""The operator under JAX's own ways of running on several devices, here two virtual ones."""

import os
import subprocess
import sys

SCRIPT = """
import jax, numpy as np, pytest, nearhop
from jax.sharding import PartitionSpec as P

rng = np.random.default_rng(0)
(senders, receivers), x = rng.integers(0, 30, (2, 2, 90)), rng.random((2, 30, 5), np.float32)
matrix = rng.random((5, 4), np.float32)

def loss(matrix, senders, receivers, x):
    adj = nearhop.adjacency(senders, receivers, 30)
    return nearhop.propagate(adj, lambda src, dst, _: (src * dst) @ matrix, x, x).sum()

def sharded(check_vma):
    def total(matrix, *graph):
        return jax.lax.psum(loss(matrix, *(array[0] for array in graph)), "d")
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "d")
    specs = {"in_specs": (P(), P("d"), P("d"), P("d")), "out_specs": P()}
    return jax.jit(jax.grad(jax.shard_map(total, mesh=mesh, check_vma=check_vma, **specs)))

products = sum((x[d][senders[d]] * x[d][receivers[d]]).sum(0) for d in range(2))
expected = np.outer(products, np.ones(4))
args = matrix, senders, receivers, x
by_device = jax.pmap(jax.grad(loss), in_axes=(None, 0, 0, 0))(*args)
np.testing.assert_allclose(by_device.sum(0), expected, 1e-5)
np.testing.assert_allclose(sharded(False)(*args), expected, 1e-5)
with pytest.raises(nearhop.NearhopError, match="check_vma=False"):
    sharded(True)(*args)
"""


def test_each_device_can_hold_a_graph_of_its_own():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment)

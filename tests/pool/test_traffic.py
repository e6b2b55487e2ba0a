"""The bytes that a run reports, against the collectives in its lowered program."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from paths.tangle import tangle
from pool.one_step import built_in, lowered_step

from nearhop import Pool, nn
from nearhop.training.ways import get_ready

GRAPH = tangle(np.arange(0, 150, 10))
COLLECTIVE = re.compile(
    r'"stablehlo\.(all_to_all|collective_permute|all_reduce|reduce_scatter|all_gather)"'
    r"(.*?)(?:\}\)|\}>) : \(tensor<([^>]*)>\) -> ",
    re.DOTALL,
)


def sent(text, devices):
    """What leaves each device, summed over them. A ring sums with two passes of all but a share."""
    total = Counter()
    for name, attributes, tensor in COLLECTIVE.findall(text):
        *shape, dtype = tensor.split("x")
        size = math.prod(map(int, shape)) * max(int(dtype.lstrip("fiu")) // 8, 1)
        if name == "collective_permute":
            total["exchanged"] += size * int(re.search(r"tensor<(\d+)x2xi64>", attributes)[1])
        elif name == "all_reduce":
            total["allreduce"] += devices * 2 * (size - size / devices)
        else:
            others = size * (devices - 1) if name == "all_gather" else size - size / devices
            total["exchanged"] += devices * others
    return total


@pytest.mark.parametrize(
    ("kind", "pool"),
    [(nn.GCN, Pool(8)), (nn.GAT, Pool(3, "rows", "push")), (nn.SAGE, Pool(4, "hash", "p3"))],
    ids=["auto", "push", "p3"],
)
def test_both_counts_are_those_of_the_lowered_program(kind, pool):
    model, options = built_in(kind, norm="batch"), {"pool": pool, "prune": "none"}
    measured = get_ready(model, GRAPH, **options).trainer.measured()
    text = lowered_step(model, GRAPH, "tpu", **options)
    assert "nearhop_" not in text
    for name, count in sent(text, pool.devices).items():
        assert measured.pop(f"{name}_bytes_per_epoch") == pytest.approx(count)
    assert not [name for name in measured if "bytes" in name]


def test_generated_kernels_lower_for_cuda():
    text = lowered_step(built_in(nn.GAT), GRAPH, "cuda", pool=Pool(4), kernel="jit")
    assert "nearhop_gpu_" in text and sent(text, 4)["exchanged"] > 0

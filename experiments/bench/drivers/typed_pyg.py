"""PyG's cells on typed graphs."""

from collections.abc import Callable
from functools import partial

import torch
from scipy import sparse
from torch import Tensor
from torch_geometric import nn
from torch_sparse import SparseTensor

from bench.drivers.typed_problem import HAN_HEADS, HAN_WIDTH, TypedProblem
from bench.drivers.typed_torch import Library, csr_product, measure


def _product(matrix: sparse.csr_array) -> Callable:
    return SparseTensor.from_scipy(sparse.csr_matrix(matrix)).fill_cache_().matmul


def _relational(edges: Tensor, kinds: Tensor, _: int) -> dict[str, Callable]:
    def layer(kind: type, inputs: int, outputs: int) -> tuple:
        conv = kind(inputs, outputs, int(kinds.max()) + 1, is_sorted=True)
        return conv, lambda h: conv(h, edges, kinds)

    return {kind.__name__: partial(layer, kind) for kind in (nn.RGCNConv, nn.FastRGCNConv)}


def _attention(problem: TypedProblem) -> tuple:
    name = problem.target
    edges = {
        (name, f"m{m}", name): torch.from_numpy(ends).long()
        for m, ends in enumerate(problem.metapaths)
    }
    conv = nn.HANConv(HAN_WIDTH, HAN_WIDTH, ([name], list(edges)), HAN_HEADS)
    conv.proj[name] = torch.nn.Identity()
    return conv, lambda h: conv({name: h}, edges)[name]


cell = partial(measure, Library([_product, csr_product], _relational, _attention, {"fused": True}))

"""DGL's cells on typed graphs, with 32-bit ids and formats built beforehand."""

from collections.abc import Callable
from functools import partial

import dgl
import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bench.drivers.typed_problem import HAN_HEADS, HAN_WIDTH, TypedProblem
from bench.drivers.typed_torch import Library, measure


def _graph(edges: Tensor, nodes: int) -> dgl.DGLGraph:
    graph = dgl.graph(tuple(edges.int()), num_nodes=nodes)
    graph.create_formats_()
    return graph


def _product(matrix: sparse.csr_array) -> Callable:
    """Where each row has one value throughout, the unweighted sum reaches LIBXSMM."""
    entries = matrix.tocoo()
    ends = tuple(torch.tensor(ids, dtype=torch.int32) for ids in (entries.col, entries.row))
    counts = {"u": matrix.shape[1], "v": matrix.shape[0]}
    graph = dgl.heterograph({("u", "e", "v"): ends}, counts)
    graph.create_formats_()
    scale = np.zeros((matrix.shape[0], 1), np.float32)
    scale[entries.row, 0] = entries.data
    if (scale[entries.row, 0] == entries.data).all():
        scale = torch.from_numpy(scale)
        return lambda h: dgl.ops.copy_u_sum(graph, h) * scale
    weights = torch.from_numpy(entries.data)[:, None]
    return lambda h: dgl.ops.u_mul_e_sum(graph, h, weights)


def _relational(edges: Tensor, kinds: Tensor, nodes: int) -> dict[str, Callable]:
    graph = _graph(edges, nodes)
    _, pairs, sizes = (kinds * nodes + edges[1]).unique(return_inverse=True, return_counts=True)
    shares = 1 / sizes[pairs, None]

    def layer(inputs: int, outputs: int) -> tuple:
        conv = dgl.nn.RelGraphConv(inputs, outputs, int(kinds.max()) + 1)
        return conv, lambda h: conv(graph, h, kinds, shares, presorted=True)

    return {"RelGraphConv": layer}


def _attention(problem: TypedProblem) -> tuple:
    nodes = problem.counts[problem.target]
    graphs = [_graph(torch.from_numpy(edges), nodes) for edges in problem.metapaths]
    shape = HAN_WIDTH, HAN_WIDTH // HAN_HEADS, HAN_HEADS
    convs = [dgl.nn.GATConv(*shape, allow_zero_in_degree=True, bias=False) for _ in graphs]
    for conv in convs:
        conv.fc = nn.Identity()
    score = nn.Sequential(
        nn.Linear(HAN_WIDTH, HAN_WIDTH), nn.Tanh(), nn.Linear(HAN_WIDTH, 1, False)
    )

    def attend(h: Tensor) -> Tensor:
        z = torch.stack([conv(g, h).flatten(1) for conv, g in zip(convs, graphs, strict=True)])
        z = z.relu_()
        return torch.tensordot(score(z).mean((1, 2)).softmax(0), z, 1)

    return nn.ModuleList([*convs, score]), attend


cell = partial(measure, Library([_product], _relational, _attention, {"foreach": True}))

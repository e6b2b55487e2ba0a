"""The cells of PyTorch's cuSPARSE, PyG and DGL, where they are installed beside JAX."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from gpu_check import problems, report
from gpu_check.problems import AGGREGATE, EPOCH, HIDDEN, LAYERS, SLOPE
from gpu_check.stage import Cells, seconds


def timings(folder: str, tiny: bool) -> Cells:
    for row, kind, path, size in problems.problems(folder, tiny):
        if kind == EPOCH:
            yield row, "PyG", partial(_epoch, path, size, _pyg_layers)
            yield row, "DGL", partial(_epoch, path, size, _dgl_layers)
            continue
        timer = partial(_time, path, kind, size)
        if kind == AGGREGATE:
            yield row, report.CUSPARSE[1], partial(timer, lambda path: _matrix(path).matmul)
        yield row, "PyG", partial(timer, _pyg)
        yield row, "DGL", partial(timer, _dgl)


def _on_card(array: np.ndarray) -> Any:
    torch = import_module("torch")
    return torch.from_numpy(array).to("cuda" if torch.cuda.is_available() else "cpu")


def _time(path: Path, kind: str, width: int, method: Callable[[Path], Callable]) -> dict:
    function, nodes = method(path), problems.read(path)[0].nodes
    call = partial(function, *map(_on_card, problems.inputs(nodes, kind, width)))
    problems.check_answer(call().cpu().numpy(), path, kind, width)
    return {"seconds": seconds(call, lambda rows: rows[0].cpu())}


def _matrix(path: Path) -> Any:
    problem, (senders, _), offsets = problems.read(path)
    parts = map(_on_card, (offsets, senders, np.ones(len(senders), np.float32)))
    return import_module("torch").sparse_csr_tensor(*parts, (problem.nodes,) * 2)


def _pyg(path: Path) -> Callable:
    from torch.nn.functional import leaky_relu
    from torch_geometric.utils import scatter, softmax

    senders, receivers = _on_card(problems.read(path)[1]).long()

    def function(x: Any, *logits: Any) -> Any:
        rows = x[senders]
        if logits:
            scores = leaky_relu(logits[0][senders] + logits[1][receivers], SLOPE)
            rows *= softmax(scores, receivers, num_nodes=len(x))[..., None]
        return scatter(rows, receivers, dim_size=len(x))

    return function


def _dgl_graph(path: Path) -> Any:
    problem, edges, _ = problems.read(path)
    return import_module("dgl").graph(tuple(_on_card(edges)), num_nodes=problem.nodes)


def _dgl(path: Path) -> Callable:
    from dgl import ops
    from torch.nn.functional import leaky_relu

    graph = _dgl_graph(path)

    def function(x: Any, *logits: Any) -> Any:
        if not logits:
            return ops.copy_u_sum(graph, x)
        weights = ops.edge_softmax(graph, leaky_relu(ops.u_add_v(graph, *logits), SLOPE))
        return ops.u_mul_e_sum(graph, x, weights[..., None])

    return function


def _pyg_layers(path: Path, model: str) -> tuple[Callable, Callable]:
    from torch_geometric import nn

    if model == "GAT":
        edges = _on_card(problems.read(path)[0].edges_by_receiver(self_loops=True)).long()
    else:
        edges = _matrix(path).to_sparse_coo().to_sparse_csr()  # with 64-bit indices

    def make(inputs: int, outputs: int, heads: int) -> Any:
        if model == "GAT":
            return nn.GATConv(inputs, outputs // heads, heads, add_self_loops=False)
        return {"GCN": partial(nn.GCNConv, cached=True), "SAGE": nn.SAGEConv}[model](
            inputs, outputs
        )

    return make, lambda conv, h: conv(h, edges)


def _dgl_layers(path: Path, model: str) -> tuple[Callable, Callable]:
    from bench.drivers.with_dgl import CONVS

    graph = _dgl_graph(path) if model == "SAGE" else _dgl_graph(path).add_self_loop()
    return CONVS[model.lower()], lambda conv, h: conv(graph, h).flatten(1)


def _epoch(path: Path, model: str, layers: Callable) -> dict:
    import torch
    from bench.drivers.torch_network import Network, training

    problem, (make, apply) = problems.read(path)[0], layers(path, model)
    x, rows, labels = map(_on_card, (problem.x, problem.train, problem.y[problem.train]))
    convs = torch.nn.ModuleList(make(*shape) for shape in problem.layer_shapes(LAYERS, HIDDEN))
    network = Network(convs.to(x.device), lambda i, h: apply(convs[i], h), x)
    return {"seconds": seconds(training(network, rows, labels).step, float)}

"""DGL's cells, with 32-bit ids and formats built beforehand."""

import dgl
import torch

from bench.drivers.problem import BATCH, FANOUT, Problem, random_rows, read_problem
from bench.drivers.torch_network import (
    Batches,
    Network,
    first_batches,
    inferring,
    new_layers,
    sampled_training,
    training,
    whole_graph_training,
)
from bench.measure import Work, timed

# These layers get self loops, so they need not look for isolated nodes on each call.
UNCHECKED = {"allow_zero_in_degree": True}


class GATv2Conv(dgl.nn.GATv2Conv):
    """With the bias on the result that the layer has in PyG and in nearhop."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__(inputs, outputs // heads, heads, **UNCHECKED)
        self.shift = torch.nn.Parameter(torch.zeros(heads, outputs // heads))

    def forward(self, graph: dgl.DGLGraph, h: torch.Tensor) -> torch.Tensor:
        return super().forward(graph, h) + self.shift


CONVS = {
    "gcn": lambda inputs, outputs, _: dgl.nn.GraphConv(inputs, outputs, **UNCHECKED),
    "sage": lambda inputs, outputs, _: dgl.nn.SAGEConv(inputs, outputs, "mean"),
    "gat": lambda inputs, outputs, h: dgl.nn.GATConv(inputs, outputs // h, h, **UNCHECKED),
    "gatv2": GATv2Conv,
    "gin": dgl.nn.GINConv,
}


def _graph(problem: Problem, self_loops: bool) -> dgl.DGLGraph:
    graph = dgl.graph(tuple(torch.from_numpy(problem.edges)), num_nodes=problem.nodes)
    graph = graph.add_self_loop() if self_loops else graph
    graph.create_formats_()
    return graph


def _network(problem: Problem, model: str, **shape: object) -> Network:
    graph, seconds = timed(_graph, problem, model not in ("sage", "gin"))
    convs, norms = new_layers(CONVS, problem, model, **shape)
    x = torch.from_numpy(problem.x)
    return Network(convs, lambda i, h: convs[i](graph, h).flatten(1), x, seconds, norms)


def aggregate(graph: str, width: int) -> Work:
    """Only the unweighted sum reaches DGL's LIBXSMM kernel."""
    problem = read_problem(graph)
    by_receiver = _graph(problem, self_loops=False).formats("csc")
    x = torch.tensor(random_rows(problem.nodes, width))
    return Work(lambda: dgl.ops.copy_u_sum(by_receiver, x))


def epoch(graph: str, **network: object) -> Work:
    problem = read_problem(graph)
    return whole_graph_training(_network(problem, **network), problem)


def inference(graph: str, **network: object) -> Work:
    return inferring(_network(read_problem(graph), **network))


def _loader(problem: Problem) -> dgl.dataloading.DataLoader:
    graph = dgl.graph(tuple(torch.from_numpy(problem.edges).long()), num_nodes=problem.nodes)
    graph.create_formats_()
    sampler = dgl.dataloading.NeighborSampler(list(FANOUT[::-1]))  # the input layer first
    seeds = torch.from_numpy(problem.train)
    return dgl.dataloading.DataLoader(graph, seeds, sampler, batch_size=BATCH, shuffle=True)


def sampler(graph: str) -> Work:
    loader = _loader(read_problem(graph))
    return Work(lambda: sum(1 for _ in loader))


def _batches(problem: Problem, convs: torch.nn.ModuleList) -> Batches:
    loader, (x, y) = _loader(problem), map(torch.from_numpy, (problem.x, problem.y))

    def batches():
        for inputs, seeds, blocks in loader:
            rows = x.index_select(0, inputs)
            yield lambda i, h, blocks=blocks: convs[i](blocks[i], h), rows, y[seeds]

    return batches


def sampled(graph: str, epochs: int, **network: object) -> dict:
    problem = read_problem(graph)
    whole = _network(problem, **network)
    # From DGL's own, larger, initial weights the network hardly learns at this rate.
    for module in whole.convs.modules():
        if isinstance(module, torch.nn.Linear):
            module.reset_parameters()
    return sampled_training(whole, _batches(problem, whole.convs), problem, epochs)


def sampled_steps(graph: str, **network: object) -> Work:
    problem = read_problem(graph)
    convs, _ = new_layers(CONVS, problem, **network)
    return first_batches(convs, _batches(problem, convs))


def pruned_epoch(graph: str, model: str, layers: int, hidden: int, norm: str) -> Work:
    """A GCN optimised by hand: fixed blocks around the training nodes, the first sum done once."""
    assert (model, norm) == ("gcn", "none")
    problem = read_problem(graph)
    edges = torch.from_numpy(problem.edges).long()
    whole = dgl.graph(tuple(edges), num_nodes=problem.nodes).add_self_loop()
    scale = whole.in_degrees().float().rsqrt()[:, None]
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(layers)
    needed, _, blocks = sampler.sample(whole, torch.from_numpy(problem.train))
    hops = [(b.int(), scale[b.srcdata[dgl.NID]], scale[b.dstdata[dgl.NID]]) for b in blocks]
    shapes = problem.layer_shapes(layers, hidden)
    maps = torch.nn.ModuleList(torch.nn.Linear(inputs, outputs) for inputs, outputs, _ in shapes)

    def spread(i: int, h: torch.Tensor) -> torch.Tensor:
        block, at_senders, at_receivers = hops[i]
        return dgl.ops.copy_u_sum(block, h * at_senders) * at_receivers

    def apply(i: int, h: torch.Tensor) -> torch.Tensor:
        linear = maps[i]
        if i == 0:
            return linear(h)
        if linear.out_features < linear.in_features:
            return spread(i, h @ linear.weight.T) + linear.bias
        return linear(spread(i, h))

    network = Network(maps, apply, spread(0, torch.from_numpy(problem.x)[needed]))
    return training(network, slice(None), torch.from_numpy(problem.y[problem.train]))

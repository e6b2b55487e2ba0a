"""DGL's cells, with 32-bit ids and formats built beforehand."""

import dgl
import torch

from bench.drivers.problem import BATCH, FANOUT, Problem, random_rows, read_problem
from bench.drivers.torch_network import Network, inferring, sampled_training, training
from bench.measure import Work, timed

CONVS = {
    "gcn": lambda inputs, outputs, _: dgl.nn.GraphConv(inputs, outputs),
    "sage": lambda inputs, outputs, _: dgl.nn.SAGEConv(inputs, outputs, "mean"),
    "gat": lambda inputs, outputs, heads: dgl.nn.GATConv(inputs, outputs // heads, heads),
}


def _graph(problem: Problem, self_loops: bool) -> dgl.DGLGraph:
    graph = dgl.graph(tuple(torch.from_numpy(problem.edges)), num_nodes=problem.nodes)
    graph = graph.add_self_loop() if self_loops else graph
    graph.create_formats_()
    return graph


def _network(problem: Problem, model: str, layers: int, hidden: int) -> Network:
    graph, seconds = timed(_graph, problem, model != "sage")
    convs = torch.nn.ModuleList(CONVS[model](*s) for s in problem.layer_shapes(layers, hidden))
    x = torch.from_numpy(problem.x)
    return Network(convs, lambda i, h: convs[i](graph, h).flatten(1), x, seconds)


def aggregate(graph: str, width: int) -> Work:
    """Only the unweighted sum reaches DGL's LIBXSMM kernel."""
    problem = read_problem(graph)
    by_receiver = _graph(problem, self_loops=False).formats("csc")
    x = torch.tensor(random_rows(problem.nodes, width))
    return Work(lambda: dgl.ops.copy_u_sum(by_receiver, x))


def epoch(graph: str, **network: object) -> Work:
    problem = read_problem(graph)
    rows, labels = map(torch.from_numpy, (problem.train, problem.y[problem.train]))
    return training(_network(problem, **network), rows, labels)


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


def sampled(graph: str, epochs: int, **network: object) -> dict:
    problem = read_problem(graph)
    whole, loader, y = _network(problem, **network), _loader(problem), torch.from_numpy(problem.y)
    # From DGL's own, larger, initial weights the network hardly learns at this rate.
    for module in whole.convs.modules():
        if isinstance(module, torch.nn.Linear):
            module.reset_parameters()

    def batches():
        for inputs, seeds, blocks in loader:
            x = whole.x.index_select(0, inputs)
            yield lambda i, h, blocks=blocks: whole.convs[i](blocks[i], h), x, y[seeds]

    return sampled_training(whole, batches, problem, epochs)


def pruned_epoch(graph: str, model: str, layers: int, hidden: int) -> Work:
    """A GCN optimised by hand: fixed blocks around the training nodes, the first sum done once."""
    assert model == "gcn"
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

"""PyG's cells: a sparse adjacency where a layer can fuse over one, and sorted edges elsewhere."""

from functools import partial

import torch
from torch.nn import Linear, ReLU, Sequential, functional
from torch_geometric import nn, transforms
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.loader import NeighborLoader
from torch_sparse import SparseTensor

from bench.drivers.problem import (
    ATTENTION,
    BATCH,
    DROPOUT,
    FANOUT,
    HEADS,
    LEARNING_RATE,
    Problem,
    random_rows,
    read_problem,
)
from bench.drivers.torch_network import (
    Batches,
    Network,
    first_batches,
    inferring,
    new_layers,
    sampled_training,
    whole_graph_training,
)
from bench.measure import Work, timed

# The attention layers get their self loops with the edges, which spares adding them on each call.
CONVS = {
    "gcn": lambda inputs, outputs, _: nn.GCNConv(inputs, outputs, cached=True),
    "sage": lambda inputs, outputs, _: nn.SAGEConv(inputs, outputs),
    "gat": lambda inputs, outputs, h: nn.GATConv(inputs, outputs // h, h, add_self_loops=False),
    "gatv2": lambda inputs, outputs, h: nn.GATv2Conv(inputs, outputs // h, h, add_self_loops=False),
    "gin": nn.GINConv,
}
LAYERS = {
    "gatv2": lambda width: CONVS["gatv2"](width, width, HEADS),
    "transformer": lambda width: nn.TransformerConv(width, width // HEADS, HEADS),
    "edge_conv": lambda width: nn.EdgeConv(Sequential(Linear(2 * width, width), ReLU())),
    "gine": lambda width: nn.GINEConv(
        Sequential(Linear(width, width), ReLU(), Linear(width, width))
    ),
    "gated": lambda width: nn.ResGatedGraphConv(width, width),
}


def _sparse(edges: torch.Tensor, nodes: int) -> SparseTensor:
    return SparseTensor(row=edges[1].long(), col=edges[0].long(), sparse_sizes=(nodes, nodes))


def _edge_index(problem: Problem, self_loops: bool) -> torch.Tensor:
    return torch.from_numpy(problem.edges_by_receiver(self_loops)).long()


def _network(problem: Problem, backward: bool, model: str, **shape: object) -> Network:
    def build() -> torch.Tensor | SparseTensor:
        if model in ATTENTION:
            return _edge_index(problem, self_loops=True)
        sparse = _sparse(torch.from_numpy(problem.edges), problem.nodes)
        return sparse.fill_cache_() if backward else sparse

    adj, seconds = timed(build)
    convs, norms = new_layers(CONVS, problem, model, **shape)
    x = torch.from_numpy(problem.x)
    return Network(convs, lambda i, h: convs[i](h, adj), x, seconds, norms)


def epoch(graph: str, **network: object) -> Work:
    problem = read_problem(graph)
    return whole_graph_training(_network(problem, True, **network), problem)


def inference(graph: str, **network: object) -> Work:
    return inferring(_network(read_problem(graph), False, **network))


def sampler(graph: str) -> Work:
    """pyg-lib's own function, with none of the loader's work round it."""
    from pyg_lib.sampler import neighbor_sample

    problem = read_problem(graph)
    offsets, senders, _ = _sparse(torch.from_numpy(problem.edges), problem.nodes).csr()
    sample = partial(neighbor_sample, offsets, senders, num_neighbors=list(FANOUT), csc=True)
    batches = torch.from_numpy(problem.train).split(BATCH)
    return Work(lambda: [len(sample(seed=seeds)) for seeds in batches])


def _batches(problem: Problem, convs: torch.nn.ModuleList) -> Batches:
    adj = _sparse(torch.from_numpy(problem.edges), problem.nodes)
    data = Data(x=torch.from_numpy(problem.x), y=torch.from_numpy(problem.y), adj_t=adj)
    seeds = torch.from_numpy(problem.train)
    loader = NeighborLoader(data, list(FANOUT), input_nodes=seeds, batch_size=BATCH, shuffle=True)

    def trimmed(batch: Data, i: int, h: torch.Tensor) -> torch.Tensor:
        """Layer i, for only the rows that the next one reads."""
        rows = sum(batch.num_sampled_nodes[: len(FANOUT) - i])
        offsets, senders, _ = batch.adj_t.csr()
        ends = {"rowptr": offsets[: rows + 1], "col": senders[: offsets[rows]]}
        block = SparseTensor(**ends, sparse_sizes=(rows, len(h)), is_sorted=True, trust_data=True)
        return convs[i]((h, h[:rows]), block)

    return lambda: ((partial(trimmed, b), b.x, b.y[: b.batch_size]) for b in loader)


def sampled(graph: str, epochs: int, **network: object) -> dict:
    problem = read_problem(graph)
    whole = _network(problem, False, **network)
    return sampled_training(whole, _batches(problem, whole.convs), problem, epochs)


def sampled_steps(graph: str, **network: object) -> Work:
    problem = read_problem(graph)
    convs, _ = new_layers(CONVS, problem, **network)
    return first_batches(convs, _batches(problem, convs))


def layer(graph: str, name: str, width: int) -> Work:
    problem = read_problem(graph)
    edges, module = _edge_index(problem, self_loops=name == "gatv2"), LAYERS[name](width)
    x, cotangent = (torch.tensor(random_rows(problem.nodes, width, seed=seed)) for seed in (0, 1))
    extra = [torch.tensor(random_rows(edges.shape[1], width))] if name == "gine" else []
    free = [x.requires_grad_(), *module.parameters()]
    return Work(lambda: torch.autograd.grad(module(x, edges, *extra), free, cotangent))


def cora_gcn(root: str, epochs: int, seeds: int) -> dict:
    """The recipe `cora-gcn`, evaluated after each epoch. `root`/Cora/raw has Planetoid's files."""
    data = Planetoid(root, "Cora", pre_transform=transforms.NormalizeFeatures())[0]
    adj = _sparse(data.edge_index, data.num_nodes)
    scores = [_planetoid_gcn(data, adj, epochs, seed) for seed in range(seeds)]
    return {"test_metric": sum(scores) / seeds}


def _planetoid_gcn(data: Data, adj: torch.Tensor, epochs: int, seed: int) -> float:
    torch.manual_seed(seed)
    classes = int(data.y.max()) + 1
    first, second = CONVS["gcn"](data.num_features, 16, 1), CONVS["gcn"](16, classes, 1)
    groups = [{"params": first.parameters(), "weight_decay": 5e-4}, {"params": second.parameters()}]
    optimizer = torch.optim.Adam(groups, lr=LEARNING_RATE)

    def network(train: bool) -> torch.Tensor:
        h = first(functional.dropout(data.x, DROPOUT, train), adj).relu_()
        return second(functional.dropout(h, DROPOUT, train), adj)

    scores = []
    for _ in range(epochs):
        optimizer.zero_grad()
        functional.cross_entropy(network(True)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (network(False).argmax(1) == data.y).float()
        scores.append([right[mask].mean().item() for mask in (data.val_mask, data.test_mask)])
    return max(scores, key=lambda pair: pair[0])[1]

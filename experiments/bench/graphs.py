"""The benchmark graphs, each an .npz of edge_index, x, y and three masks.

Edges run both ways, with no self loops or duplicates. A generated graph has power-law degrees,
communities and shuffled ids.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse

import nearhop
from bench.drivers.problem import WEB_CRAWL

# nodes, sampled undirected edges, features, classes, share of training nodes
SHAPES = {
    "tiny": (2_000, 10_000, 32, 8, 0.3),
    "arxiv": (169_343, 1_400_000, 128, 40, 0.54),  # the size of ogbn-arxiv
    "reddit-8th": (29_121, 7_000_000, 602, 41, 0.66),  # dense rows, wide features
    "products-5th": (489_806, 14_000_000, 100, 47, 0.08),  # a fifth of ogbn-products
    "sparse-labels": (1_000_000, 8_000_000, 128, 32, 0.01),  # labelled as thinly as papers100M
}
NODES_PER_COMMUNITY = 800
CROSS_COMMUNITY_EDGES = 0.25


def generate(
    seed: int, nodes: int, edges: int, features: int, classes: int, train_share: float
) -> nearhop.Graph:
    rng = np.random.default_rng(seed)
    weight = np.minimum(rng.pareto(1.3, nodes) + 1, 1500)
    communities = max(classes, nodes // NODES_PER_COMMUNITY)
    community = np.sort(rng.integers(0, communities, nodes))
    mass = np.r_[0, np.cumsum(weight)]
    bounds = mass[np.searchsorted(community, np.arange(communities + 1))]

    def draw(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        at = low + rng.random(edges) * (high - low)
        return np.clip(np.searchsorted(mass, at, side="right") - 1, 0, nodes - 1)

    u = np.sort(draw(0, mass[-1]))
    far, home = rng.random(edges) < CROSS_COMMUNITY_EDGES, community[u]
    v = draw(np.where(far, 0, bounds[home]), np.where(far, mass[-1], bounds[home + 1]))
    new_id = rng.permutation(nodes)
    y = np.empty(nodes, np.int64)
    y[new_id] = community % classes
    centres = 1.5 * features**-0.5 * rng.standard_normal((y.max() + 1, features), np.float32)
    x = centres[y] + rng.standard_normal((nodes, features), np.float32)
    lot, val_end = rng.random(nodes), train_share + 0.3 * (1 - train_share)
    return nearhop.Graph(
        new_id[u],
        new_id[v],
        nodes,
        x=x,
        y=y,
        train_mask=lot < train_share,
        val_mask=(lot >= train_share) & (lot < val_end),
        test_mask=lot >= val_end,
    )


def web_crawl(seed: int) -> nearhop.Graph:
    """The real edges of cnr-2000, with generated features, and labels on 1% of the nodes."""
    from nearhop.data.loading import data_root  # the GPU check runs without its dependencies

    path = data_root() / "cnr-2000/cnr-2000.npz"
    if not path.exists():
        raise SystemExit(f"save the crawl as a SciPy sparse matrix in {path}")
    arcs = scipy.sparse.load_npz(path).tocoo()
    return replace(
        generate(seed, arcs.shape[0], 1, 128, 32, 0.01), senders=arcs.row, receivers=arcs.col
    )


def write_graph(name: str, seed: int, path: str) -> dict:
    """Save a generated graph or a named set. The file appears whole or not at all."""
    if name == WEB_CRAWL:
        graph = web_crawl(seed)
    else:
        graph = generate(seed, *SHAPES[name]) if name in SHAPES else nearhop.load(name)
    proper, nodes = graph.senders != graph.receivers, graph.num_nodes
    u, v = (ends[proper].astype(np.int64) for ends in (graph.senders, graph.receivers))
    edge_index = np.stack(np.divmod(np.unique(np.r_[u * nodes + v, v * nodes + u]), nodes))
    unfinished = Path(path).with_suffix(".part.npz")
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        unfinished,
        edge_index=edge_index.astype(np.int32),
        x=graph.x,
        y=graph.y.astype(np.int64),
        **{mask: getattr(graph, mask) for mask in ("train_mask", "val_mask", "test_mask")},
    )
    unfinished.replace(path)
    return {}

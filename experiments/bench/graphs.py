"""The benchmark graphs, each an .npz of edge_index, x, y and three masks.

Edges run both ways, with no self loops or duplicates. A generated graph has power-law degrees,
communities and shuffled ids.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse

import nearhop
from bench.drivers.problem import WEB_CRAWL, WEB_CRAWL_TENTH

# nodes, sampled undirected edges, features, classes, share of training nodes
SHAPES = {
    "tiny": (2_000, 10_000, 32, 8, 0.3),
    "arxiv": (169_343, 1_400_000, 128, 40, 0.54),  # the size of ogbn-arxiv
    "reddit-8th": (29_121, 7_000_000, 602, 41, 0.66),  # dense rows, wide features
    "products-5th": (489_806, 14_000_000, 100, 47, 0.08),  # a fifth of ogbn-products
    "products": (2_449_029, 68_000_000, 100, 47, 0.08),
    "products-500th": (4_898, 140_000, 100, 47, 0.08),
    "sparse-labels": (1_000_000, 8_000_000, 128, 32, 0.01),  # labelled as thinly as papers100M
}
# These are named for their nodes and training share, and are drawn from another seed.
FURTHER_SHAPES = {
    "400-40pct": (400, 1_500, 20, 5, 0.4),
    "10k-80pct": (10_000, 1_000_000, 200, 20, 0.8),
    "25k-2pct": (25_000, 120_000, 72, 6, 0.02),
    "40k-30pct": (40_000, 400_000, 96, 24, 0.3),
    "100k-70pct": (100_000, 600_000, 64, 10, 0.7),
    "110k-45pct": (110_000, 220_000, 24, 7, 0.45),
    "130k-20pct": (130_000, 400_000, 50, 12, 0.2),
    "200k-5pct": (200_000, 1_000_000, 40, 16, 0.05),
}
FURTHER_SEED = 1000
CRAWL_TRAIN_SHARES = {WEB_CRAWL: 0.01, WEB_CRAWL_TENTH: 0.1}
# The sets that are read from a folder of the data root, and how.
FOLDERS = {"tolokers": {}, "musae-facebook": {"label": "page_type"}}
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


def web_crawl(path: Path, seed: int, train_share: float) -> nearhop.Graph:
    """The real edges of cnr-2000, with generated features and labels."""
    if not path.exists():
        raise SystemExit(f"save the crawl as a SciPy sparse matrix in {path}")
    arcs = scipy.sparse.load_npz(path).tocoo()
    nodes = generate(seed, arcs.shape[0], 1, 128, 32, train_share)
    return replace(nodes, senders=arcs.row, receivers=arcs.col)


def _graph(name: str, seed: int) -> nearhop.Graph:
    if name in SHAPES:
        return generate(seed, *SHAPES[name])
    if name in FURTHER_SHAPES:
        return generate(FURTHER_SEED + seed, *FURTHER_SHAPES[name])
    from nearhop.data.loading import data_root  # the GPU check runs without its dependencies

    if name in CRAWL_TRAIN_SHARES:
        return web_crawl(data_root() / "cnr-2000/cnr-2000.npz", seed, CRAWL_TRAIN_SHARES[name])
    if name in FOLDERS:
        return nearhop.load(data_root() / name, **FOLDERS[name])
    return nearhop.load(name)


def write_graph(name: str, seed: int, path: str) -> dict:
    """Save a generated graph or a named set. The file appears whole or not at all."""
    graph = _graph(name, seed)
    proper, nodes = graph.senders != graph.receivers, graph.num_nodes
    u, v = (ends[proper].astype(np.int64) for ends in (graph.senders, graph.receivers))
    # np.unique hashes, which takes far more time and memory at a hundred million edges.
    pairs = np.sort(np.r_[u * nodes + v, v * nodes + u])
    edge_index = np.stack(np.divmod(pairs[np.r_[True, pairs[1:] != pairs[:-1]]], nodes))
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

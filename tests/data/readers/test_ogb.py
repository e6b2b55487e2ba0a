"""A miniature in OGB's layout. The reader of `ogb` 1.3.6 gives the arrays that it is made of."""

import shutil

import jax
import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import get_class

import nearhop

EDGES = np.array([[0, 1], [1, 0], [3, 1], [2, 2], [4, 0]])
X = np.arange(18).reshape(6, 3) / 4 - 1
Y = np.array([2, 0, 1, 1, 0, 2])
SPLIT = {"train": [4, 0, 1], "valid": [3], "test": [5, 2]}


def write(folder, tables):
    for name, rows in tables.items():
        (file := folder / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(file, rows, "%s", ",")
    return folder


def link_set(folder):
    return write(folder, {"raw/edge": EDGES, "raw/num-node-list": [6], "raw/num-edge-list": [5]})


def node_set(folder, split="time"):
    tables = {"raw/node-feat": X, "raw/node-label": Y, "raw/node_year": 2010 + Y}
    return write(link_set(folder), tables | {f"split/{split}/{k}": v for k, v in SPLIT.items()})


def pairs(graph):
    return sorted(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))


def test_a_node_set_keeps_its_official_split(tmp_path):
    node_set(tmp_path / "ogbn_arxiv")
    graph = nearhop.load("ogbn-arxiv", root=tmp_path)
    assert pairs(graph) == [(0, 1), (0, 4), (1, 0), (1, 3), (3, 1), (4, 0)]
    np.testing.assert_array_equal(graph.x, X.astype(np.float32), strict=True)
    np.testing.assert_array_equal(graph.y, Y.astype(np.int32), strict=True)
    masks = graph.train_mask, graph.val_mask, graph.test_mask
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [*map(sorted, SPLIT.values())]
    as_given = nearhop.load("ogbn-arxiv", root=tmp_path, undirected=False)
    np.testing.assert_array_equal(np.c_[as_given.senders, as_given.receivers], EDGES)


def test_products_is_downloaded_and_only_gains_reversed_edges(tmp_path, local_server):
    node_set(tmp_path / "products", "sales_ranking")
    shutil.make_archive(local_server[1] / "products", "zip", tmp_path, "products")
    graph = nearhop.load("ogbn-products", root=tmp_path / "root")
    assert pairs(graph) == sorted(map(tuple, [*EDGES, *EDGES[:, ::-1]]))


def test_unlabelled_nodes_and_a_choice_of_splits(tmp_path, refused):
    write(node_set(node_set(tmp_path), "other"), {"raw/node-label": [2.0, 0, 1, 1, 0, np.nan]})
    refused("other.*time.*data.split", nearhop.load, tmp_path)
    assert nearhop.load(tmp_path, split="time").y.tolist() == [2, 0, 1, 1, 0, -1]


def test_a_link_set_never_opens_its_pickled_split(tmp_path):
    (link_set(tmp_path) / "split/target").mkdir(parents=True)
    (tmp_path / "split/target/train.pt").write_text("not a pickle")
    graph = nearhop.load(tmp_path)
    assert (graph.num_nodes, graph.num_edges, graph.x, graph.y) == (6, 6, None, None)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"raw/num-node-list": [2, 4]}, "a set of 2 graphs with 6 nodes"),
        ({"raw/triplet-type-list": ["a,to,b"]}, "several types of node"),
        ({"raw/edge": EDGES[:4]}, "states 5 edges"),
        ({"raw/edge": EDGES + 2}, "edge 4"),
        ({"raw/edge": ["0,x"]}, "edge.csv.gz is truncated or damaged"),
        ({"raw/node-feat": X[:5]}, "x has"),
        ({"split/time/test": [5, 6]}, "test.csv.gz, row 2: there is no node 6"),
    ],
)
def test_refusals(tmp_path, refused, change, message):
    refused(message, nearhop.load, write(node_set(tmp_path), change))


@pytest.mark.parametrize(
    "recipe, parameters, epochs, lr",
    [
        ("arxiv-gcn", 110_120, 500, 0.01),
        ("arxiv-sage", 218_664, 500, 0.01),
        ("products-gcn", 103_727, 300, 0.01),
        ("products-sage", 206_895, 300, 0.01),
        ("products-sage-sampled", 206_895, 20, 0.003),
    ],
)
def test_recipes_have_the_published_sizes(recipe, parameters, epochs, lr):
    with initialize_config_module("nearhop.conf", version_base=None):
        config = compose("train", [f"experiment=ogbn-{recipe}"])
    width, classes = {"ogbn-arxiv": (128, 40), "ogbn-products": (100, 47)}[config.data.name]
    module = get_class(config.model._target_)
    model = module(classes, **{k: v for k, v in config.model.items() if hasattr(module, k)})
    blocks = [nearhop.adjacency(*EDGES.T, 6, kernel="xla")] * model.layers
    shapes = jax.eval_shape(
        lambda: model.init(jax.random.key(0), np.zeros((6, width), "f"), blocks)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == parameters
    assert (config.train.epochs, config.optimizer.lr, config.model.dropout) == (epochs, lr, 0.5)

"""The sizes of real sets, where $NEARHOP_DATA holds them. Planetoid's are with its reader."""

import os
from pathlib import Path

import pytest

import nearhop


def held(name):
    path = Path(os.environ.get("NEARHOP_DATA", ""), name)
    if not (os.environ.get("NEARHOP_DATA") and path.exists()):
        pytest.skip(f"NEARHOP_DATA does not name a folder that holds {name}")
    return path


@pytest.mark.parametrize(
    "name, nodes, edges, features, classes",
    [
        ("hgb-acm", 10_942, 547_872, 1_902, 3),
        ("hgb-dblp", 26_128, 239_566, 334, 4),
        ("hgb-imdb", 21_420, 86_642, 3_489, 5),
        ("tolokers", 11_758, 1_038_000, 10, 2),
        ("gnnbench-cora", 2_708, 10_556, 1_433, 7),
        ("musae-facebook", 22_470, 341_646, 4_714, 4),
        ("snap-ca-astroph", 18_772, 396_100, 0, 0),
        ("cnr-2000", 325_557, 5_477_938, 0, 0),
        ("ogbl-ddi", 4_267, 2_135_822, 0, 0),
        ("matrix-market/karate.mtx", 34, 2 * 78, 0, 0),
        ("matrix-market/chesapeake.mtx", 39, 2 * 170, 0, 0),
    ],
)
def test_sizes(name, nodes, edges, features, classes):
    graph = nearhop.load(held(name))
    x = graph.x[graph.target] if name.startswith("hgb") else graph.x
    assert (graph.num_nodes, graph.num_edges) == (nodes, edges)
    assert (0 if x is None else x.shape[1]) == features
    if classes:
        assert (graph.y.max() + 1 if graph.y.ndim == 1 else graph.y.shape[1]) == classes
    if name == "hgb-imdb":
        assert (graph.y < 0).all(axis=1).sum() == 359


@pytest.mark.parametrize("name, edges", [("gnnbench-cora", 5_429), ("cnr-2000", 3_216_152)])
def test_stored_edges(name, edges):
    assert nearhop.load(held(name), undirected=False).num_edges == edges


def test_a_set_of_many_graphs_is_refused(refused):
    refused("1,513 graphs with 51,577 nodes", nearhop.load, held("ogbg-molbace"))

"""The examples in docs/layers.md."""

import flax.linen as nn
import jax
import jraph
import numpy as np
import pytest
from kernels import plain
from kernels.dense import assert_close
from manual import blocks, run

import nearhop


@pytest.fixture(scope="module")
def page():
    return run(*blocks("layers"))


def test_explain_prints_what_the_page_shows(page):
    assert blocks("layers", "text") == [page["text"] + "\n"]


def test_dropped_edges_differ(page):
    adj = nearhop.adjacency(np.zeros(200, int), np.arange(200), 200, kernel="xla")
    out = jax.jit(page["drop_edges"])(jax.random.key(0), adj, np.ones(200))
    assert set(out.tolist()) == {0, 2} and abs(out.mean() - 1) < 0.25


def test_the_graph_network_matches_jraph(page):
    class Original(nn.Module):
        @nn.compact
        def __call__(self, nodes, edges):
            counts = np.array([[plain.NODES], [plain.EDGES]])
            graph = jraph.GraphsTuple(nodes, edges, plain.RECEIVERS, plain.SENDERS, None, *counts)
            for step in range(3):
                edge, node = (page["Mlp"](name=f"{kind}_{step}") for kind in ("edge", "node"))
                graph = jraph.GraphNetwork(
                    update_edge_fn=lambda e, s, r, _, edge=edge: edge(s, r, e),
                    update_node_fn=lambda n, sent, got, _, node=node: node(n, sent, got),
                )(graph)
            return graph.nodes, graph.edges

    rng = np.random.default_rng(0)
    data = rng.normal(size=(plain.NODES, 8)), rng.normal(size=(plain.EDGES, 4))
    adj = nearhop.adjacency(plain.SENDERS, plain.RECEIVERS, plain.NODES, kernel="jit")

    def port(variables, *data):
        return page["GraphNetwork"]().apply(variables, adj, *data)

    got, expected = (
        plain.with_gradients(model, page["variables"], *data) for model in (port, Original().apply)
    )
    assert_close(got, expected, 1e-4)

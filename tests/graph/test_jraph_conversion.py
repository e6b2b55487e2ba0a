import pickle
from dataclasses import replace

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import nearhop
from nearhop.errors import NearhopError


def ring(nodes):
    ids = np.arange(nodes, dtype=np.int16)
    return jraph.GraphsTuple(
        nodes={"a": np.ones((nodes, 2), np.float16), "b": (ids,)},
        edges=jnp.ones((nodes, 3), jnp.bfloat16),
        senders=ids,
        receivers=np.roll(ids, 1),
        globals={"energy": np.float32([[nodes]])},
        n_node=np.array([nodes]),
        n_edge=np.array([nodes]),
    )


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


BATCH = jraph.batch_np([ring(3), ring(4)])
TUPLES = {
    "single": (ring(3), 3),
    "batch": (BATCH, 7),
    "padded": (jraph.pad_with_graphs(BATCH, 16, 12, 4), 16),
    "no features": (BATCH._replace(nodes=None, edges=None, globals=None), 7),
    "no edges": (BATCH._replace(senders=None, receivers=None, edges=None, n_edge=np.zeros(2)), 7),
}


@pytest.mark.parametrize("name", TUPLES)
def test_a_tuple_comes_back_unchanged(name):
    graphs, nodes = TUPLES[name]
    graph = nearhop.from_jraph(graphs)
    assert graph.num_nodes == nodes
    assert graph.x is graphs.nodes
    back = nearhop.to_jraph(graph)
    assert type(back) is jraph.GraphsTuple
    assert all(a is b for a, b in zip(back, graphs, strict=True))


def test_traced_tuples():
    graphs = jax.tree.map(jnp.asarray, TUPLES["padded"][0])
    assert_same(jax.jit(lambda t: nearhop.to_jraph(nearhop.from_jraph(t)))(graphs), graphs)
    bare = graphs._replace(nodes=None)
    with pytest.raises(NearhopError, match="num_nodes="):
        jax.jit(nearhop.from_jraph)(bare)
    assert jax.jit(lambda t: nearhop.from_jraph(t, num_nodes=16))(bare).num_nodes == 16


@pytest.fixture
def labelled():
    graph = nearhop.load("demo")
    return replace(graph, weights=np.linspace(0, 1, graph.num_edges, dtype=np.float32))


@pytest.mark.parametrize(
    "through",
    [lambda t: t, jax.jit(lambda t: t), lambda t: pickle.loads(pickle.dumps(t))],
    ids=["nothing", "jit", "pickle"],
)
def test_labels_masks_weights_and_notes_come_back(labelled, through):
    for graph in (labelled, replace(labelled, x=None)):
        assert_same(nearhop.from_jraph(through(nearhop.to_jraph(graph))), graph)
    assert_same(jax.jit(nearhop.from_jraph)(nearhop.to_jraph(graph)), graph)


def test_plain_jraph_code_takes_a_labelled_graph(labelled):
    graphs = nearhop.to_jraph(labelled)
    layer = jraph.GraphConvolution(lambda x: 2 * x, symmetric_normalization=False)
    result = nearhop.from_jraph(jax.jit(layer)(graphs))
    expected = np.zeros_like(labelled.x)
    np.add.at(expected, labelled.receivers, 2 * labelled.x[labelled.senders])
    np.testing.assert_allclose(result.x, expected, atol=1e-4)
    np.testing.assert_array_equal(result.y, labelled.y)
    assert nearhop.from_jraph(jraph.batch_np([graphs, graphs])).n_node.tolist() == [2400, 2400]

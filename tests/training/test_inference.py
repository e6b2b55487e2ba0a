"""Inference in chunks against `model.apply` on the whole graph."""

import re
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nearhop
from nearhop import Graph, NearhopError, infer
from nearhop.data.store import Store, prepare
from nearhop.nn import GAT, GCN, GIN, SAGE, GATv2, GINEConv, SAGEConv
from nearhop.nn.stack import Stack
from nearhop.training import inference, layerwise
from nearhop.training.hoist import hoist

NODES, CHUNK = 60, 200


@pytest.fixture(scope="module")
def graph():
    """Node 31 has more edges than a chunk, 0 and 59 have none, and some have self loops."""
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(1, NODES - 1, (2, 600))
    receivers[::2] = 31
    senders[:40] = receivers[:40]
    x, edges = (rng.normal(size=shape).astype(np.float32) for shape in ((NODES, 5), (600, 3)))
    weights = rng.uniform(0.2, 2, 600).astype(np.float32)
    return Graph(senders, receivers, NODES, x=x, edges=edges, weights=weights)


@pytest.fixture(scope="module")
def store(graph, tmp_path_factory):
    store = prepare(graph, tmp_path_factory.mktemp("inference") / "store", reorder=True)
    assert (store.node_ids != np.arange(NODES)).any()
    return store


def blocks(graph, count=2):
    block = nearhop.adjacency(graph.senders, graph.receivers, graph.num_nodes)
    return [block if graph.weights is None else block.with_weights(graph.weights)] * count


def trained(model, graph):
    """Random variables, with no zero bias or unit variance, and the whole graph's outputs."""
    inputs, rng = (graph.x, blocks(graph, getattr(model, "layers", 2))), np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs, edges=graph.edges)
    variables = {
        name: jax.tree.map(
            lambda s, low=-0.5 if name == "params" else 0.2: np.float32(
                rng.uniform(low, 0.6, s.shape)
            ),
            collection,
        )
        for name, collection in shapes.items()
    }
    return variables, np.asarray(jax.jit(model.apply)(variables, *inputs, edges=graph.edges))


def assert_agree(found, expected):
    assert found.shape == expected.shape
    errors = np.linalg.norm(found - expected, axis=1)
    assert (errors <= 1e-4 * (1 + np.linalg.norm(expected, axis=1))).all()


class Edged(Stack):
    def conv(self, i, x, block, edges, train):
        out = GINEConv(self.width(i), name=f"conv_{i}")(x, block, edges)
        return out + jnp.sin(block.receiver_ids)[:, None]

    def layer(self, i, x, block, **options):
        return super().layer(i, x, block, **options) / 2


@pytest.mark.parametrize("kind", [GCN, SAGE, GAT, GIN, GATv2, Edged])
def test_chunks_of_a_reordered_store_give_the_whole_graphs_outputs(kind, graph, store):
    model = kind(3, hidden=8, norm="batch", residual=True)
    variables, expected = trained(model, graph)
    result = infer(model, variables, store, chunk=CHUNK)
    assert_agree(result.outputs, expected)
    assert result.notes == ("Inferred layer by layer, in 8 chunks of rows.",)


@pytest.mark.parametrize(
    ("model", "chunk", "kernel"),
    [
        (GCN(3, hidden=5), 1, "jit"),
        (GAT(3, layers=1), CHUNK, "xla"),
        (Edged(3, layers=1), CHUNK, "auto"),
        (SAGE(3, layers=3, hidden=8, norm="layer"), 10**6, "auto"),
    ],
)
def test_a_graph_in_memory(graph, model, chunk, kernel):
    variables, expected = trained(model, graph)
    assert_agree(infer(model, variables, graph, chunk=chunk, kernel=kernel).outputs, expected)


def test_a_store_is_normalised_and_streamed(graph, tmp_path, monkeypatch):
    plain, model = replace(graph, weights=None, edges=None), GCN(3, hidden=8)
    scaled = replace(plain, x=plain.x / np.abs(plain.x).sum(1, keepdims=True))
    variables, expected = trained(model, scaled)
    store, read, lengths = prepare(plain, tmp_path / "store"), Store.read, []

    def counted(self, name, *rows):
        lengths.append((name, len(found := read(self, name, *rows))))
        return found

    monkeypatch.setattr(Store, "read", counted)
    monkeypatch.setattr(inference, "_PIECE_BYTES", 150)
    for source in (store, plain):
        assert_agree(infer(model, variables, source, normalize=True, chunk=CHUNK).outputs, expected)
    edges = [length for name, length in lengths if name == "senders"]
    assert sum(edges) == 2 * 600 and max(edges) < 300 + CHUNK


@pytest.mark.parametrize("kind", [GCN, GAT])
def test_the_senders_are_transformed_once_for_all_chunks(kind, graph, monkeypatch):
    model, products = kind(3, layers=1), []

    def watched(fn, constants, chunk):
        hoisted = hoist(fn, constants, chunk)
        for jaxpr in (hoisted.jaxpr, jax.make_jaxpr(hoisted.rest)(hoisted.values, chunk)):
            products.append(bool(re.search(rf"f32\[{NODES},\d+\] = dot_general", str(jaxpr))))
        return hoisted

    monkeypatch.setattr(layerwise, "hoist", watched)
    infer(model, trained(model, graph)[0], graph, chunk=CHUNK)
    assert products == [True, False]


@pytest.mark.parametrize("layers", [1, 2])
def test_embeddings_are_the_last_layers_input_in_id_order(graph, store, layers):
    model = SAGE(3, layers=layers, hidden=8)
    variables, expected = trained(model, graph)
    first = model.apply(variables, 0, graph.x, blocks(graph)[0], method="layer")
    result = infer(model, variables, store, embeddings=True, chunk=CHUNK)
    assert_agree(result.outputs, expected)
    assert_agree(result.embeddings, graph.x if layers == 1 else np.asarray(first))


@pytest.mark.parametrize("nodes", [0, 1, 20])
def test_no_edges(graph, nodes):
    none, model = np.zeros(0, int), GCN(3, layers=1)
    variables, x = trained(model, graph)[0], graph.x[:nodes]
    conv = variables["params"]["conv_0"]
    found = infer(model, variables, Graph(none, none, nodes, x=x), chunk=CHUNK).outputs
    assert_agree(found, x @ conv["linear"]["kernel"] + conv["bias"])


class Own(nn.Module):
    """A user's model, whose `layer` takes neither `edges` nor `train`."""

    quirk: str = ""

    def __call__(self, x, blocks, *, edges=None, train=False):
        x = 2 * x if self.quirk == "before" else x
        for i, block in enumerate(blocks):
            x = self.layer(i, x, block)
        return jnp.minimum(x, 1e9) if self.quirk == "after" else x

    @nn.compact
    def layer(self, i, x, block):
        out = SAGEConv(5, name=f"conv_{i}")(x, block.reverse() if self.quirk == "turns" else block)
        if self.quirk == "numbers":
            out += block.propagate(lambda s, d, e: jnp.cos(e)[None], edge=block.edge_ids)
        return out - {"centres": out.mean(0), "skips": x}.get(self.quirk, 0)


class Plain(nn.Module):
    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        return nn.Dense(3)(nearhop.aggregate(blocks[0], x, "max"))


@pytest.mark.parametrize(
    ("model", "note"),
    [
        (Own(), "layer by layer"),
        (Own("before"), "does more than"),
        (Own("after"), "does more than"),
        (Own("turns"), "`reverse` needs the whole graph"),
        (Own("numbers"), "`edge_ids` needs the whole graph."),
        (Own("skips"), "cannot run on a chunk"),
        (Own("centres"), "other results"),
        (Plain(), "no method `layer`"),
    ],
)
def test_a_users_model_is_chunked_only_if_that_changes_nothing(graph, store, model, note):
    variables, expected = trained(model, graph)
    told = []
    result = infer(model, variables, store, chunk=CHUNK, on_note=told.append)
    assert_agree(result.outputs, expected)
    assert list(result.notes) == told and note in told[0]


def test_embeddings_of_a_model_that_is_evaluated_whole(graph):
    model = Own("before")
    variables, _ = trained(model, graph)
    expected = model.apply(variables, 0, 2 * graph.x, blocks(graph)[0], method="layer")
    assert_agree(infer(model, variables, graph, embeddings=True).embeddings, np.asarray(expected))
    with pytest.raises(NearhopError, match="Plain calls no method `layer"):
        infer(Plain(), {}, graph, embeddings=True)


def test_bad_input_is_refused(graph, tmp_path):
    model = GCN(3, layers=1)
    variables, _ = trained(model, graph)
    negative = replace(graph, weights=np.where(graph.receivers == 40, -9, graph.weights))
    for source, cause in [
        (replace(graph, x=graph.x[:, :4]), "do not fit this graph"),
        (replace(graph, x=None), "no node features"),
        (replace(graph, senders=graph.senders + 2), "names sender 60"),
        (negative, "into node 40 have a negative sum"),
        (prepare(negative, tmp_path / "store", reorder=True), "into node 40 have a negative sum"),
        ("graph.npz", "cannot infer over a str"),
    ]:
        with pytest.raises(NearhopError, match=cause):
            infer(model, variables, source)
    with pytest.raises(NearhopError, match=r"NaN or infinite at node 0 \(60 in all"):
        infer(model, jax.tree.map(lambda a: a * np.nan, variables), graph)


def test_damage_to_any_array_of_a_store_is_refused(graph, tmp_path):
    model, store = GCN(3, layers=1), prepare(graph, tmp_path / "store", reorder=True)
    variables, _ = trained(model, graph)
    for file in store.manifest.files.values():
        sound = file.path.read_bytes()
        file.path.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
        with pytest.raises(NearhopError, match=f"{file.path.name}.*checksum"):
            infer(model, variables, store)
        file.path.write_bytes(sound)

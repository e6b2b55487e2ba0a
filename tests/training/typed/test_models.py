"""The typed models against dense float64 answers and PyG's, and the typed graph's small cases."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from paths.tangle import assert_agree
from training.typed import dense_models as dense
from training.typed.library import METAPATHS, library

import nearhop
from nearhop import Relation, TypedGraph, nn
from nearhop.training.typed.fixed import whole
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.ways import subgraphs

GRAPH = library()
PATHS = ("paper-author", "author-paper"), METAPATHS[1]
ATTENTION = {"hidden": 8, "heads": 2, "metapaths": METAPATHS}


def inputs(model, graph=GRAPH, kernel="auto"):
    batch = whole(model, subgraphs(model, graph), Placement(kernel))
    return batch.x, batch.blocks


def drawn(module, *arguments):
    shapes = jax.eval_shape(module.init, jax.random.key(0), *arguments)["params"]
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype("f4"), shapes)


def with_gradients(function, *arguments):
    def both(free, *fixed):
        out, pull = jax.vjp(lambda free: function(free, *fixed), free)
        return out, *pull(2 * out)

    return jax.device_get(jax.jit(both)(*arguments))


@pytest.mark.parametrize(
    ("model", "answer", "kernel"),
    [
        (nn.RGCN(3, hidden=8), dense.rgcn, "jit"),
        (nn.RGCN(3, hidden=8, bases=2), dense.rgcn, "xla"),
        (nn.HAN(3, **ATTENTION), partial(dense.han, paths=PATHS), "jit"),
        (nn.MAGNN(3, instances=None, **ATTENTION), partial(dense.magnn, paths=PATHS), "jit"),
    ],
    ids=["rgcn", "bases", "han", "magnn"],
)
def test_values_and_gradients_match_the_dense_answer(model, answer, kernel):
    given = inputs(model, kernel=kernel)
    params = drawn(model, *given)
    found = with_gradients(lambda p, *rest: model.apply({"params": p}, *rest), params, *given)
    with jax.enable_x64():
        expected = with_gradients(lambda p: answer(p, GRAPH), jax.tree.map(np.float64, params))
    jax.tree.map(lambda a, b: assert_agree([a], [b]), found, expected)


@pytest.mark.parametrize("name", ["rgcn", "han"])
def test_a_layer_matches_pygs_from_the_same_weights(name, tmp_path):
    python = os.environ.get("NEARHOP_PYG_PYTHON")
    if not python and importlib.util.find_spec("torch_geometric") is None:
        pytest.skip("needs torch_geometric, here or in the interpreter NEARHOP_PYG_PYTHON")
    if name == "rgcn":
        model, layer, first = nn.RGCN(3), nn.RGCNConv(6), {"paper": 0, "author": 24, "term": 33}
        edges = [[u + first[a], v + first[b]] for a, b, u, v in GRAPH.relations.values()]
    else:
        model, layer = nn.HAN(3, **ATTENTION), nn.HANConv(2)
        edges = [dense.joins(GRAPH, path).T.nonzero() for path in PATHS]
    block = inputs(model)[1][0]
    x = np.random.default_rng(1).normal(size=(block.num_senders, 8)).astype("f4")
    free = drawn(layer, x, block) | {"x": x}
    types = np.repeat(range(len(edges)), [len(ends[0]) for ends in edges])
    files = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(files[0], edges=np.hstack(edges), types=types, **flatten_dict(free, sep="/"))
    script = Path(__file__).with_name("pyg_answers.py")
    subprocess.run([python or sys.executable, script, *files], check=True)
    out, grads = with_gradients(lambda p, b: layer.apply({"params": p}, p["x"], b), free, block)
    for key, value in (flatten_dict(grads, sep="/") | {"out": out}).items():
        assert_agree([value], [np.load(files[1])[key]])


@pytest.mark.parametrize(
    "model", [nn.RGCN(3), nn.HAN(3), nn.MAGNN(3)], ids=["rgcn", "han", "magnn"]
)
def test_an_empty_relation_or_type_is_as_if_left_out(model):
    none = np.zeros(0, int)
    empty = {"reviews": Relation("author", "paper", none, none)}
    empty["hosts"] = Relation("venue", "paper", none, none)
    counts, x = {"venue": 0, **GRAPH.counts}, {"venue": np.zeros((0, 2)), **GRAPH.x}
    more = replace(GRAPH, counts=counts, x=x, relations=empty | GRAPH.relations)
    jax.tree.map(np.testing.assert_array_equal, inputs(model, more), inputs(model))


def test_attention_invents_no_self_loops():
    buys = Relation("user", "item", np.array([1]), np.array([0]))
    graph = TypedGraph({"user": 2, "item": 3}, {"buys": buys}, "item")
    (block,), layer = inputs(nn.HAN(2, metapaths=[["buys"]]), graph)[1], nn.HANConv()
    x = np.float32([[1], [2], [3], [4], [5]])  # the items, and then the users
    found = jax.jit(layer.apply)({"params": drawn(layer, x, block)}, x, block)
    np.testing.assert_allclose(found, [[5], [0], [0]])


def test_the_program_does_not_grow_with_the_relations():
    def operations(count):
        ends = np.random.default_rng(0).integers(24, size=(count, 2, 9))
        relations = {str(i): Relation("paper", "paper", *pair) for i, pair in enumerate(ends)}
        given = inputs(model := nn.RGCN(3), replace(GRAPH, relations=relations))
        loss = jax.grad(lambda p, *rest: model.apply({"params": p}, *rest).sum())
        return len(jax.make_jaxpr(loss)(drawn(model, *given), *given).eqns)

    assert operations(200) == operations(8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "book"}, "'book', which is no node type"),
        ({"relations": {"r": Relation("term", "paper", [4], [0])}}, "in relation r, .*4"),
        ({"x": {"term": np.zeros((3, 2))}}, "term node"),
        ({"x": {"term": np.full((4, 2), np.nan)}}, r"x\['term'\]"),
    ],
)
def test_a_faulty_graph_is_refused(change, cause):
    with pytest.raises(nearhop.NearhopError, match=cause):
        nearhop.fit(nn.RGCN(3), replace(GRAPH, **change))

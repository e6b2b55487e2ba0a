from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from nearhop.data.fingerprint import fingerprint
from nearhop.data.store import Store, prepare
from nearhop.graph.graph import Graph
from nearhop.graph.typed import Relation, TypedGraph

X = np.arange(6, dtype=np.float32).reshape(3, 2)
MASK = np.array([True, False, False])
ENDS = np.array([[0, 1], [1, 2]], np.int32)
GRAPH = Graph(*ENDS, 3, x=X, train_mask=MASK, node_ids=np.array(["a", "bc", "d"], object))


def test_it_is_the_same_in_every_version():
    assert fingerprint(GRAPH) == "46de48db983da3d0aa52ff2ef80aab34"


@pytest.mark.parametrize(
    "change", [{"notes": ("Read.",)}, {"x": np.asfortranarray(X)}, {"x": jnp.asarray(X)}]
)
def test_notes_and_layout_do_not_count(change):
    assert fingerprint(replace(GRAPH, **change)) == fingerprint(GRAPH)


@pytest.mark.parametrize(
    "change",
    [
        {"senders": ENDS[1], "receivers": ENDS[0]},
        {"num_nodes": 4},
        {"x": X.reshape(2, 3)},
        {"x": np.nextafter(X, 9)},
        {"train_mask": None, "val_mask": MASK},
        {"node_ids": np.array(["ab", "c", "d"], object)},
        {"classes": ("no", "yes")},
    ],
)
def test_any_content_counts(change):
    assert fingerprint(replace(GRAPH, **change)) != fingerprint(GRAPH)


def test_a_typed_graph():
    def typed(x=X, ends=ENDS):
        relations = {"cites": Relation("paper", "paper", *ends)}
        return fingerprint(
            TypedGraph({"paper": 3}, relations, "paper", {"paper": sparse.csr_array(x)})
        )

    assert typed() == typed(X.copy())
    assert len({typed(), typed(x=X + 1), typed(ends=ENDS[::-1])}) == 3


def test_a_store_is_not_read(tmp_path, monkeypatch):
    stores = []
    for name, x in {"one": X, "same": X, "other": X + 1}.items():
        np.savez(tmp_path / f"{name}.npz", edge_index=ENDS, x=x)
        stores.append(prepare(tmp_path / f"{name}.npz", tmp_path / name))
    monkeypatch.delattr(Store, "_read_bytes")
    one, same, other = map(fingerprint, stores)
    assert one == same != other

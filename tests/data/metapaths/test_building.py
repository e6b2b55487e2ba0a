"""Subgraphs and instances against a listing of every walk."""

from collections import Counter

import numpy as np
import pytest
from training.typed.dense_models import walks
from training.typed.library import METAPATHS, library

from nearhop.data.metapaths import building, stored
from nearhop.data.metapaths.naming import resolve

GRAPH = library()
PATHS = resolve(GRAPH, [*METAPATHS, "PAPAP"])


def listed(built):
    return Counter(map(tuple, np.c_[built.stems[built.senders], built.receivers].tolist()))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_a_subgraph_joins_the_ends_of_each_walk_once(path):
    built = stored.subgraph(GRAPH, path, 200)
    expected = {(walk[0], walk[-1]) for walk in walks(GRAPH, path.relations)}
    assert sorted(zip(built.senders, built.receivers, strict=True)) == sorted(expected)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_instances_are_the_walks_or_so_many_of_each_nodes(path):
    every = Counter(walks(GRAPH, path.relations))
    assert listed(stored.instances(GRAPH, path, 10**6, None)) == every
    some = stored.instances(GRAPH, path, 10**6, 3)
    ends = np.bincount([walk[-1] for walk in every.elements()], minlength=24)
    assert listed(some) <= every and (np.diff(some.offsets) == np.minimum(ends, 3)).all()


def test_what_was_built_is_kept_and_damage_only_costs_time(monkeypatch, tmp_path, refused):
    monkeypatch.setenv("NEARHOP_CACHE", str(tmp_path))
    first = stored.subgraph(GRAPH, PATHS[0], 999)
    with monkeypatch.context() as patch:
        patch.setattr(building, "subgraph", pytest.fail)
        assert (stored.subgraph(GRAPH, PATHS[0], 999).senders == first.senders).all()
        refused(f"about {len(first.senders)} edges", stored.subgraph, GRAPH, PATHS[0], 5)
    next(tmp_path.rglob("*.npz")).write_bytes(b"PK")
    assert (stored.subgraph(GRAPH, PATHS[0], 999).senders == first.senders).all()


def test_too_many_instances_are_refused_with_their_number(refused):
    count = len(walks(GRAPH, PATHS[2].relations))
    refused(f"about {count:,} instances", stored.instances, GRAPH, PATHS[2], 10, None)


def test_the_default_goes_to_each_other_type_and_back():
    names = [path.name for path in resolve(GRAPH, None)]
    assert names == ["paper-author-paper", "paper-term-paper"]

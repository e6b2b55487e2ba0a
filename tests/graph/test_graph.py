from dataclasses import replace

import jax
import numpy as np

from nearhop import Graph, from_jraph, to_jraph


def named(ids):
    ends = np.array([0, 1], np.int32)
    return Graph(ends, ends[::-1], 2, node_ids=np.array(ids, object), classes=("no", "yes"))


def test_text_ids_and_class_names_pass_through_jit():
    traces = []

    @jax.jit
    def reverse(graph):
        traces.append(graph.node_ids)
        return replace(graph, senders=graph.receivers)

    for ids in (["007", "NA"], ["007", "NA"], ["7", "NA"]):
        result = reverse(named(ids))
        assert (list(result.node_ids), result.classes) == (ids, ("no", "yes"))
        assert list(result.senders) == [1, 0]
    assert len(traces) == 2


def test_names_survive_jraph():
    back = from_jraph(to_jraph(named(["a", "b"])))
    assert (list(back.node_ids), back.classes) == (["a", "b"], ("no", "yes"))


def test_the_classes_of_a_multi_label_graph_are_its_columns():
    assert replace(named(["a", "b"]), y=np.ones((2, 5), int)).num_classes == 5
    assert replace(named(["a", "b"]), y=np.array([[0], [2]])).num_classes == 3

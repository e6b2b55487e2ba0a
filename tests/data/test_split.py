"""Redrawing the split."""

from dataclasses import replace

import numpy as np

from nearhop.data.demo import demo_graph
from nearhop.data.transforms import redraw_split


def test_a_redrawn_split_divides_the_labelled_nodes():
    graph = demo_graph(communities=2)
    graph = replace(graph, y=np.where(np.arange(200) < 100, graph.y, -1))
    small, large, other = (redraw_split(graph, *how) for how in [(0.1, 0), (0.3, 0), (0.1, 1)])
    masks = np.stack([small.train_mask, small.val_mask, small.test_mask])
    assert masks.sum(1).tolist() == [10, 45, 45]
    np.testing.assert_array_equal(masks.sum(0), graph.y >= 0)
    assert large.train_mask[small.train_mask].all()
    assert (other.train_mask != small.train_mask).any()
    assert redraw_split(graph, 1e-9, 0).train_mask.sum() == 1

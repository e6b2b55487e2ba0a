"""Paths prepared once, on the host: each layer's active edges are compacted into a block."""

from dataclasses import replace

import jax
import numpy as np

from nearhop.graph.validation import on_device
from nearhop.kernels.adjacency import Active, Adjacency
from nearhop.kernels.layout import Layout, group
from nearhop.paths.paths import Paths
from nearhop.paths.reach import Reach


def both_passes(reach: Reach, gradients: bool = True) -> Paths:
    """Number the nodes by hops from the targets, so that each layer works on a shorter prefix."""
    whole = reach.whole
    depth = np.sum(reach.needed, 0, np.int16).take(whole.order)  # for how many layers it is needed
    nodes = whole.order[np.argsort(-depth, kind="stable")[: reach.needed[0].sum()]]
    number = _places(nodes, len(whole.order))
    weights, blocks = on_device(whole.weights), list[Adjacency]()
    for layer, edges in enumerate(reach.edges):
        inputs, outputs = reach.needed[layer : layer + 2]
        if layer and np.array_equal(reach.needed[layer - 1], outputs):
            blocks.append(blocks[-1])  # nothing more comes into reach
            continue

        def side(
            needed: np.ndarray, rows: np.ndarray, others: np.ndarray, ids: np.ndarray
        ) -> Layout:
            members = whole.order[needed.take(whole.order)]
            layout = _grouped(members, len(number), rows, number[others], ids)
            return layout._replace(order=number.take(members))

        senders = nodes[: inputs.sum()]
        block = Adjacency(
            side(outputs, edges.receivers, edges.senders, edges.ids),
            side(inputs, *edges) if gradients else None,
            jax.tree.map(lambda fact, senders=senders: fact.take(senders), whole.nodes),
            whole.num_edges,
            weights,
            partial=not outputs.all(),
            kernel=whole.kernel,
        )
        blocks.append(on_device(block))
    return on_device(Paths(tuple(blocks), nodes, number.take(reach.targets), reach.kept))


def backward_pass(block: Adjacency, reach: Reach) -> Paths:
    """Leave the forward pass on the whole of `block`, and give the backward pass the paths."""
    order, blocks = reach.whole.order, []
    for layer, edges in enumerate(reach.edges):
        inputs, outputs = reach.needed[layer : layer + 2]
        if outputs.all():
            blocks.append(block)
            continue
        by_receiver = _every_row(order, outputs, edges.receivers, edges.senders, edges.ids)
        active = Active(by_receiver, _every_row(order, inputs, *edges), outputs)
        blocks.append(replace(block, active=active, partial=True))
    rows = reach.targets.astype(np.int32)
    return on_device(Paths(tuple(blocks), block.sender_ids, rows, reach.kept))


def _every_row(order: np.ndarray, needed: np.ndarray, *edges: np.ndarray) -> Layout:
    """The needed rows in `order`, and then the others by id, so that their zeros are streamed."""
    return _grouped(
        np.append(order[needed.take(order)], np.flatnonzero(~needed)), len(order), *edges
    )


def _grouped(
    members: np.ndarray, nodes: int, rows: np.ndarray, others: np.ndarray, ids: np.ndarray
) -> Layout:
    """Edges grouped by `rows`, which are among `members` and are worked in that order."""
    layout = group(_places(members, nodes)[rows], others, len(members), "auto", ids)
    return layout._replace(order=members.astype(np.int32))


def _places(nodes: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` nodes that is in `nodes`, where."""
    places = np.zeros(count, np.int32)
    places[nodes] = np.arange(len(nodes), dtype=np.int32)
    return places

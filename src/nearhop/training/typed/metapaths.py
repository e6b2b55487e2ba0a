"""The block of a model that reads metapaths: their subgraphs, or their instances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearhop.data.metapaths import stored
from nearhop.data.metapaths.building import Reached
from nearhop.data.metapaths.naming import Metapath, resolve
from nearhop.errors import NearhopError
from nearhop.graph.typed import TypedGraph
from nearhop.graph.typed_blocks import MetapathBlock, Stems
from nearhop.training.batch import Batch
from nearhop.training.typed.nodes import Nodes, number_nodes
from nearhop.training.typed.placement import Placement, Rows


@dataclass(frozen=True)
class Metapaths:
    """The metapaths that have edges, what was built for each, and the nodes that they read."""

    nodes: Nodes
    paths: list[Metapath]
    built: list[Reached]
    notes: tuple[str, ...]

    def batch(self, layers: int, placement: Placement) -> Batch:
        """The model's inputs, and the row of each target node among all the devices'."""
        ids, count = np.arange(self.nodes.count, dtype=np.int32), len(self.paths)
        receivers, senders = placement.prefixes(ids, [self.nodes.targets, len(ids)])
        ids = senders.spread(ids, -1)

        def stacked(rows: Rows, metapath: int) -> np.ndarray:
            """Each node's row when every device has a copy of its rows for each metapath."""
            capacity = rows.count // placement.devices
            return rows.places + (rows.places // capacity * (count - 1) + metapath) * capacity

        if self.built[0].stems.size:
            stems, starts, keys = self._stems(senders, placement)
        else:
            firsts = (self.nodes.first[path.types[0]] for path in self.paths)
            starts = [stacked(senders, m)[first:] for m, first in enumerate(firsts)]
            stems, keys = None, np.tile(ids.reshape(placement.devices, -1), count).ravel()
        edges = placement.link(
            np.concatenate([rows[b.senders] for rows, b in zip(starts, self.built, strict=True)]),
            np.concatenate([stacked(receivers, m)[b.receivers] for m, b in enumerate(self.built)]),
            len(keys),
            count * receivers.count,
        )
        real = receivers.spread(np.ones(self.nodes.targets, bool), False)
        block = MetapathBlock(ids, real, placement.axis, edges, keys, stems, count)
        return Batch(self.nodes.features(ids, placement), (block,) * layers, rows=receivers.places)

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The senders and receivers that are best kept on one device."""
        ends = []
        for path, built in zip(self.paths, self.built, strict=True):
            if built.stems.size:
                nodes = self._numbered(path, built)
                ends += [(column, nodes[:, -1]) for column in nodes.T[:-1]]
                ends.append((nodes[built.senders, -1], built.receivers))
            else:
                ends.append((built.senders + self.nodes.first[path.types[0]], built.receivers))
        senders, receivers = map(np.concatenate, zip(*ends, strict=True))
        return senders, receivers

    def _numbered(self, path: Metapath, built: Reached) -> np.ndarray:
        return built.stems + np.array([self.nodes.first[t] for t in path.types[:-1]], np.int32)

    def _stems(self, senders: Rows, placement: Placement) -> tuple[Stems, Any, np.ndarray]:
        """Also each metapath's stems' rows, and each row's key. A stem is with its last node."""
        used = list(dict.fromkeys(name for path in self.paths for name in path.relations))
        stems = list(map(self._numbered, self.paths, self.built))
        last = np.concatenate([nodes[:, -1] for nodes in stems])
        (rows,) = placement.prefixes(last, [len(last)])
        starts = np.split(rows.places, np.cumsum([len(nodes) for nodes in stems[:-1]]))

        positions = [(m, k) for m, nodes in enumerate(stems) for k in range(nodes.shape[1])]
        found = [np.unique(stems[m][:, k], return_inverse=True) for m, k in positions]
        sizes, nodes = [len(f[0]) for f in found], np.concatenate([f[0] for f in found])
        middle, groups = placement.tiles(np.repeat(np.arange(len(sizes), dtype="i4"), sizes), nodes)
        places = np.split(middle.places, np.cumsum(sizes[:-1]))
        outward = (
            np.concatenate([own[f[1]] for own, f in zip(places, found, strict=True)]),
            np.concatenate([starts[m] for m, _ in positions]),
        )
        counts = [senders.count, middle.count, rows.count]
        described = Stems(
            placement.pairs((senders.places[nodes], middle.places), outward, counts, groups),
            tuple(m for m, _ in positions),
            tuple(tuple(map(self.paths[m].relations[k:].count, used)) for m, k in positions),
            tuple(len(path.types) for path in self.paths),
        )
        return described, starts, rows.spread(np.arange(len(last), dtype=np.int32), -1)


def build_metapaths(graph: TypedGraph, model: Any) -> Metapaths:
    """Build the model's metapaths, or fetch them. One with no edges is left out."""
    paths, built, sizes = [], [], []
    for path in resolve(graph, model.metapaths):
        if model.reads == "instances":
            found = stored.instances(graph, path, model.metapath_limit, model.instances)
        else:
            found = stored.subgraph(graph, path, model.metapath_limit)
        sizes.append(f"{path.name} {len(found.senders):,}")
        if len(found.senders):
            paths.append(path)
            built.append(found)
    counted = f"{'Instances' if model.reads == 'instances' else 'Edges'} of each metapath"
    note = f"{counted}: {', '.join(sizes)}."
    if not paths:
        raise NearhopError(f"none of the metapaths occurs in the graph; choose others. {note}")
    read = slice(None) if model.reads == "instances" else slice(1)
    types = {graph.target, *(name for path in paths for name in path.types[read])}
    nodes = number_nodes(graph.occupied(), types, model.inputs, paths)
    return Metapaths(nodes, paths, built, (note,))

"""The stage that profiles an epoch of each model, on the generated kernels."""

from functools import partial

import numpy as np

import nearhop
from gpu_check.stage import Cells
from nearhop.data.demo import demo_graph
from nearhop.graph.typed import Relation, TypedGraph

PLAIN, TYPED = ("GCN", "SAGE", "GAT", "GIN", "GATv2"), ("RGCN", "HAN", "MAGNN")


def profiles(folder: str, tiny: bool) -> Cells:
    graph = demo_graph(communities=2 if tiny else 200)
    typed = _with_types(graph)

    def measure(name: str) -> dict:
        model = getattr(nearhop.nn, name)(graph.num_classes)
        on, seconds = typed if name in TYPED else graph, 0 if tiny else 0.1
        found = nearhop.profiling.profile(model, on, kernel="jit", seconds=seconds)
        if not found.classes["topology"].flops or not found.classes["dense"].flops:
            raise AssertionError(f"kernels are missing from the trace: {found.classes}")
        shares = {stage: cost.seconds / found.seconds for stage, cost in found.stages.items()}
        times = {"seconds": found.seconds, "unprofiled": found.unprofiled_seconds}
        return times | shares | {"bottleneck": found.bottleneck}

    for name in ("HAN",) if tiny else (*PLAIN, *TYPED):
        yield f"profile: {name}", "profiled", partial(measure, name)


def _with_types(graph: nearhop.Graph) -> TypedGraph:
    """Its nodes, each joined to two of each further type's at random."""
    rng, nodes = np.random.default_rng(0), graph.num_nodes
    counts, relations = {"paper": nodes, "author": nodes // 2, "term": nodes // 10}, {}
    papers = np.repeat(np.arange(nodes), 2)
    for other in ("author", "term"):
        others = rng.integers(0, counts[other], len(papers))
        relations[f"to {other}"] = Relation("paper", other, papers, others)
        relations[f"from {other}"] = Relation(other, "paper", others, papers)
    return TypedGraph(counts, relations, "paper", {"paper": graph.x}, graph.y, graph.train_mask)

"""The stage that times a sampled epoch under each cache, with the features on the host."""

from functools import partial
from pathlib import Path

import nearhop
from gpu_check import report
from gpu_check.own_cells import training_graph
from gpu_check.stage import Cells


def timings(folder: str, tiny: bool) -> Cells:
    name = "tiny" if tiny else "arxiv"
    graph = training_graph(Path(folder, f"{name}.npz"))
    model, sampler = nearhop.nn.SAGE(graph.num_classes), nearhop.Neighbors()

    def epoch(cache: str) -> dict:
        settings = {"sampler": sampler, "features": "host", "cache": cache}
        result = nearhop.fit(model, graph, epochs=3, eval_every=3, **settings)
        return {"seconds": result.epoch_seconds, "hit_ratio": result.measured["cache_hit_ratio"]}

    label = f"{report.CACHES}: {name}, SAGE {model.layers} x {model.hidden}"
    for cache in report.POLICIES[-1 if tiny else 0 :]:
        yield label, cache, partial(epoch, cache)

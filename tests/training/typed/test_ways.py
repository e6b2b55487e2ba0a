"""Typed models pruned, pooled and sampled, against the plain run."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from paths.tangle import assert_agree, tangle
from pool.one_step import lowered_step, one_step
from training.typed.library import METAPATHS, library

import nearhop
from nearhop import Neighbors, Pool, nn

GRAPH = library()
DROPOUT = {"hidden": 8, "dropout": 0.3, "input_dropout": 0.2}
ATTENTION = DROPOUT | {"heads": 2, "attention_dropout": 0.3, "metapaths": METAPATHS}
MODELS = {
    "rgcn": nn.RGCN(3, **DROPOUT),
    "han": nn.HAN(3, **ATTENTION),
    "magnn": nn.MAGNN(3, instances=3, **ATTENTION),
}


@cache
def plain(name):
    return one_step(MODELS[name], GRAPH, prune="none")[0]


@pytest.mark.parametrize(
    ("name", "options", "pruned"),
    [
        ("rgcn", {}, "both"),
        ("rgcn", {"pool": Pool(3)}, "both"),
        ("rgcn", {"sampler": Neighbors((-1, -1), 99)}, "none"),
        ("han", {"pool": Pool(2, "hash", "push")}, "none"),
        ("magnn", {"pool": Pool(3, "rows")}, "none"),
    ],
    ids=["pruned", "pooled", "sampled", "pooled han", "pooled magnn"],
)
def test_each_way_agrees_with_the_plain_run(name, options, pruned):
    found, trainer = one_step(MODELS[name], GRAPH, **options)
    assert_agree(found, plain(name))
    assert trainer.prune == pruned


def test_sampled_batches_learn_several_labels():
    graph = replace(GRAPH, y=(GRAPH.x["paper"][:, :2] > 0).astype(int))
    model = nn.RGCN(2, layers=1, dropout=0)
    result = nearhop.fit(model, graph, sampler=Neighbors([1], 4), epochs=15)
    assert result.metric == "macro_f1" and result.losses[-1] < result.losses[0] / 5
    outputs = nearhop.infer(model, result.variables, graph).outputs
    found, right = outputs[graph.val_mask] > 0, graph.y[graph.val_mask]
    scores = 2 * (found & right).sum(0) / (found.sum(0) + right.sum(0))
    assert result.val_metric == pytest.approx(scores.mean())
    other = replace(graph, relations=dict(reversed(graph.relations.items())))
    with pytest.raises(nearhop.NearhopError, match="trained on other"):
        nearhop.infer(model, result.variables, other)


@pytest.mark.parametrize("name", MODELS)
def test_the_step_lowers_for_accelerators(name):
    assert "custom_call" not in lowered_step(MODELS[name], GRAPH, "tpu")
    assert "nearhop_gpu_" in lowered_step(MODELS[name], GRAPH, "cuda", kernel="jit")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (nn.GCN(3), {}, "use model=rgcn, han or magnn"),
        (nn.RGCN(3), {"graph": tangle(), "prune": "none"}, "needs a graph with types"),
        (nn.HAN(3), {"prune": "both"}, "a mean over all nodes"),
        (nn.RGCN(3), {"prune": "backward"}, "leave prune=backward out"),
        (nn.HAN(3), {"sampler": Neighbors()}, "cannot be sampled"),
        (nn.RGCN(3), {"sampler": Neighbors(), "cache": "hybrid"}, "leave cache=hybrid out"),
        (nn.RGCN(3), {"sampler": Neighbors(), "pool": Pool(2)}, "leave pool.devices=2 out"),
        (nn.RGCN(3), {"pool": Pool(2, exchange="p3")}, "a table for each type"),
        (nn.RGCN(3), {"task": "link"}, "one type of node"),
        (nn.HAN(3, metapaths=["PA"]), {}, "make it end at paper"),
        (nn.HAN(3, metapaths=["PXP"]), {}, "does not name"),
        (nn.HAN(3, metapaths=["PTP"], metapath_limit=np.int64(9)), {}, r"about \d+ edges"),
    ],
)
def test_what_cannot_be_combined_is_an_error(model, options, cause):
    with pytest.raises(nearhop.NearhopError, match=cause):
        nearhop.fit(model, **{"graph": GRAPH} | options)

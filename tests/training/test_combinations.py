"""Drawn combinations of settings agree with the plain run, or are refused as the manual says."""

import os
import random
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from paths.own_models import EdgeState
from paths.tangle import assert_agree, tangle
from pool.one_step import MODELS, built_in, one_step
from training.combinations import AXES, PLAINEST, any_combination, draw, exercised, refusals
from training.typed.library import METAPATHS, library

import nearhop
from nearhop import nn
from nearhop.data.store import prepare

# A draw costs several seconds of compilation, so the seed is one whose few draws cover much.
COUNT, SEED = 6, 142
DRAWN = draw(int(os.getenv("NEARHOP_DRAWS", COUNT)), int(os.getenv("NEARHOP_DRAW_SEED", SEED)))
PAGE = (Path(__file__).parents[2] / "docs/combinations.md").read_text()
LISTED = set(re.findall(r'\| "(.+?)" \|', PAGE.partition("## Your own")[0]))


class Undeclared(EdgeState):
    couples_rows = None


def model_of(c):
    attention = {"heads": 2, "attention_dropout": 0.3, "metapaths": METAPATHS}
    return {
        **{kind.__name__.lower(): built_in(kind, norm=c.norm) for kind in MODELS},
        "own": EdgeState(),
        "undeclared": Undeclared(),
        "rgcn": built_in(nn.RGCN),
        "han": built_in(nn.HAN, 1, **attention),
        "magnn": built_in(nn.MAGNN, 1, instances=3, **attention),
    }[c.model]


def graph_of(c):
    graph = library() if c.graph == "typed" else tangle(np.arange(0, 150, 10))
    numbers = np.random.default_rng(2).normal(size=(len(graph.y), 3)).astype(np.float32)
    y = {"multilabel": (numbers > 0).astype(int), "regression": numbers}.get(c.task, graph.y)
    return replace(graph, y=y, x=None if c.graph == "featureless" else graph.x)


def run(c, folder=None):
    graph, link = graph_of(c), c.task == "link"
    # Several batches, of which the last is short, so that a cache has rows to reuse.
    sampler = nearhop.Neighbors((3, 2), 100 if link else 4)
    return one_step(
        model_of(c),
        prepare(graph, folder / "store", reorder=True) if c.graph == "store" else graph,
        task=(nearhop.Links if link else nearhop.Nodes)(embedding=6),
        sampler=sampler if c.sampler == "neighbor" else None,
        kernel=c.kernel,
        prune=c.prune,
        paths=c.paths,
        features=c.features,
        cache=c.cache,
        cache_fraction=c.fraction,
        pool=nearhop.Pool(c.devices, c.partition, c.exchange),
    )


@cache
def plain_run(model, norm, graph, task, sampler):
    c = PLAINEST._replace(model=model, norm=norm, graph=graph, task=task, sampler=sampler)
    return run(c)[0]


def assert_refused(c, folder):
    with pytest.raises(nearhop.NearhopError) as error:
        run(c, folder)
    assert any(words in str(error.value) for words in refusals(c) & LISTED), (c, error.value)


@pytest.mark.parametrize("c", DRAWN, ids=lambda c: "-".join(map(str, c)))
def test_a_combination_agrees_or_is_refused(c, tmp_path):
    if refusals(c):
        return assert_refused(c, tmp_path)
    found, trainer = run(c, tmp_path)
    graph = "memory" if c.graph == "store" else c.graph
    assert_agree(found, plain_run(c.model, c.norm, graph, c.task, c.sampler))
    # An explicit choice is honoured, or else agreeing would prove nothing.
    measured = trainer.measured()
    assert trainer.kernels == {c.kernel.replace("auto", "jit")}
    assert ("exchanged_bytes_per_epoch" in measured) == (c.devices > 1 or c.features == "pool")
    if c.sampler == "full":
        assert c.prune in ("auto", trainer.prune)
    elif c.graph != "typed":
        assert c.cache in ("auto", measured["cache"])
        assert c.features in ("auto", measured["features_home"])


def test_most_draws_are_not_refused():
    assert sum(not refusals(c) for c in DRAWN) >= 0.75 * len(DRAWN)


def test_the_default_draw_runs_the_main_values():
    ran = {item for c in draw(COUNT, SEED) if not refusals(c) for item in exercised(c)}
    assert ran >= {(axis, value) for axis in ("task", "sampler", "kernel") for value in AXES[axis]}
    assert ran >= {("model", "own"), ("graph", "typed"), ("graph", "store"), ("cache", "hybrid")}
    assert ran >= {("prune", "both"), ("prune", "backward"), ("devices", 1), ("devices", 4)}


def test_the_page_lists_the_refusals_and_each_happens(tmp_path):
    rng = random.Random(0)
    candidates = [any_combination(rng) for _ in range(5000)]
    assert set().union(*map(refusals, candidates)) == LISTED
    for i, words in enumerate(sorted(LISTED)):
        assert_refused(next(c for c in candidates if refusals(c) == {words}), tmp_path / str(i))

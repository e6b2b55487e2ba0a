"""Combinations of the settings of `fit`: which are refused, and a seeded draw of them."""

import random
from collections import Counter
from itertools import combinations
from typing import NamedTuple

TYPED = ("rgcn", "han", "magnn")
# The first value of each is the plainest.
AXES = {
    "model": ("gcn", "sage", "gat", "gin", "gatv2", "own", "undeclared", *TYPED),
    "norm": ("none", "batch", "layer"),
    "graph": ("memory", "store", "featureless", "typed"),
    "task": ("classes", "multilabel", "regression", "link"),
    "sampler": ("full", "neighbor"),
    "kernel": ("xla", "jit", "auto"),
    "prune": ("none", "auto", "both", "backward"),
    "paths": ("prepared", "on_the_fly"),
    "features": ("auto", "device", "host", "store", "pool"),
    "cache": ("none", "auto", "degree", "reachable", "reuse", "hybrid"),
    "fraction": (None, 0.2),
    "devices": (1, 2, 3, 4),
    "partition": ("metis", "rows", "hash"),
    "exchange": ("auto", "pull", "push", "p3"),
}
Combination = NamedTuple("Combination", [(axis, object) for axis in AXES])
PLAINEST = Combination(*(values[0] for values in AXES.values()))


def refusals(c):
    """The words of each error that `c` may get. If there are none, it must run."""
    sampled, several = c.sampler == "neighbor", c.devices > 1
    cached = c.cache not in ("auto", "none") or c.fraction is not None
    explicit, on_the_fly = c.prune in ("both", "backward"), c.paths == "on_the_fly"
    homes = ("auto", "pool" if several else "device")
    rules = {
        "does not apply when the whole graph is trained": not sampled
        and (cached or c.features not in homes)
    }
    if c.graph == "typed":
        rules |= {
            "reads one type of node": c.model not in TYPED,
            "task=link needs one type of node": c.task == "link",
            "pruned once, in both passes": c.prune == "backward" or on_the_fly,
            "could change the result": c.prune == "both" and c.model != "rgcn",
            "cannot be sampled on a typed graph": sampled and c.model != "rgcn",
            "a typed graph is sampled on one device": sampled
            and (cached or several or c.features not in ("auto", "host")),
            "a table for each type": several and c.exchange == "p3",
        }
    elif sampled:
        rules |= {
            "leaves nothing to cache": c.features == "device" and cached,
            "features=store needs a store": c.features == "store"
            and (c.graph != "store" or c.task == "link"),
            "is for one device": several and c.features not in homes,
            "a sampled batch pulls its rows": c.exchange in ("push", "p3")
            and (several or c.features == "pool"),
            "devices can share a sampled batch only if": several
            and (c.norm == "batch" or c.model == "undeclared"),
        }
    else:
        rules |= {
            "because the model couples rows": explicit and c.norm == "batch",
            "needs a model that declares": c.model == "undeclared" and (explicit or several),
            "plans its exchanges before the first step": several and on_the_fly,
        }
    rules["needs a graph with types"] = c.model in TYPED and c.graph != "typed"
    return {words for words, applies in rules.items() if applies}


def any_combination(rng):
    c = Combination(*(rng.choice(values) for values in AXES.values()))
    if c.model in ("own", "undeclared", *TYPED):
        c = c._replace(norm="none")
    # Left to chance, nearly every draw would be refused for one of these.
    if c.model in TYPED and rng.random() < 0.9:
        c = c._replace(graph="typed")
    if (c.sampler == "full" or c.graph == "typed") and rng.random() < 0.9:
        c = c._replace(features="auto", cache=rng.choice(["auto", "none"]), fraction=None)
    return c._replace(devices=1) if rng.random() < 0.3 else c


def exercised(c):
    """The (axis, value) pairs that have an effect in `c`."""
    sampled, idle = c.sampler == "neighbor", set()
    idle |= {"prune", "paths"} if sampled else {"features", "cache", "fraction"}
    idle |= {"paths"} if c.prune == "none" else set()
    idle |= {"partition", "exchange"} if c.devices == 1 else set()
    return [item for item in c._asdict().items() if item[0] not in idle]


def draw(count, seed):
    """Every fifth is one to be refused. Each other brings the most new values, and new pairs."""
    rng, drawn, seen = random.Random(seed), [], Counter()

    def parts(c):
        return [*combinations(exercised(c), 1), *combinations(exercised(c), 2)]

    def novelty(c):
        return sum(30 if len(part) == 1 else 1 for part in parts(c) if not seen[part])

    for i in range(1, count + 1):
        candidates = [any_combination(rng) for _ in range(300)]
        if i % 5 == 0:
            drawn.append(next(filter(refusals, candidates)))
        else:
            drawn.append(max((c for c in candidates if not refusals(c)), key=novelty))
            seen.update(parts(drawn[-1]))
    return drawn

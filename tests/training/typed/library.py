"""A small typed graph with duplicate edges, lonely nodes, and dense, sparse and no features."""

import numpy as np
from scipy import sparse

from nearhop import Relation, TypedGraph

COUNTS = {"author": 9, "paper": 24, "term": 4}
METAPATHS = ("PAP", ("cites", "paper-term", "term-paper"))


def library():
    rng, relations = np.random.default_rng(0), {}
    for start, end, count in (("paper", "author", 30), ("paper", "term", 14)):
        ends = rng.integers(COUNTS[start] - 1, size=count), rng.integers(COUNTS[end], size=count)
        ends = [np.append(ids, ids[:2]) for ids in ends]
        relations[f"{start}-{end}"] = Relation(start, end, *ends)
        relations[f"{end}-{start}"] = Relation(end, start, *ends[::-1])
    relations["cites"] = Relation("paper", "paper", *rng.integers(23, size=(2, 20)))
    x = {
        "paper": rng.normal(size=(24, 5)).astype(np.float32),
        "author": sparse.random_array((9, 20), density=0.09, dtype=np.float32, rng=rng).tocsr(),
    }
    ids = np.arange(24)
    masks = ids % 4 == 3, ids % 4 == 1, ids % 2 == 0
    return TypedGraph(COUNTS, relations, "paper", x, ids % 3, *masks)

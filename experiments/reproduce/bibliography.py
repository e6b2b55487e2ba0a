"""A generated typed graph with DBLP's four types of node, for where that set is absent."""

import json
from pathlib import Path

import numpy as np

COUNTS = {"author": 1000, "paper": 3000, "term": 1500, "venue": 20}
LINKS_OF_A_PAPER = {"author": 2, "term": 3, "venue": 1}
FIELDS, FEATURES, STRAY_LINKS, TRAIN_SHARE = 4, 16, 0.4, 0.3


def write_bibliography(folder: Path) -> None:
    """Write HGB's files. A node's field is its id modulo `FIELDS`, and most links stay in one."""
    rng, types = np.random.default_rng(0), list(COUNTS)
    kinds = np.repeat(range(len(types)), list(COUNTS.values()))
    ids = {name: np.flatnonzero(kinds == kind) for kind, name in enumerate(types)}
    centres = 0.3 * rng.standard_normal((FIELDS, FEATURES))
    x = centres[np.arange(len(kinds)) % FIELDS] + rng.standard_normal((len(kinds), FEATURES))
    links = []
    for number, (name, count) in enumerate(LINKS_OF_A_PAPER.items()):
        papers = np.repeat(ids["paper"], count)
        others = rng.choice(ids[name], len(papers))
        others += (papers % FIELDS - others % FIELDS) * (rng.random(len(papers)) > STRAY_LINKS)
        for paper, other in np.unique(np.c_[papers, others], axis=0):
            links += [(paper, other, 2 * number, 1), (other, paper, 2 * number + 1, 1)]
    labels = [(author, "", 0, author % FIELDS) for author in ids["author"]]
    known = int(TRAIN_SHARE * len(labels))
    files = {
        "node.dat": [(i, "", kinds[i], ",".join(map(str, r))) for i, r in enumerate(x.round(3))],
        "link.dat": links,
        "label.dat": labels[:known],
        "label.dat.test": labels[known:],
    }
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    (folder / "info.dat").write_text(
        json.dumps({"node.dat": {"node type": dict(enumerate(types))}})
    )

"""The layout of the Heterogeneous Graph Benchmark (Lv and others, 2021), zipped or not.

node.dat lists the nodes, link.dat the edges (sender, receiver, relation, weight), and label.dat and
label.dat.test the labels of one type. info.dat, if it is there, gives the names.
"""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearhop.data.readers.hgb_nodes import read_nodes, records
from nearhop.errors import NearhopError
from nearhop.graph.typed import Relation, TypedGraph

DESCRIPTION = "HGB's files (node.dat, link.dat, label.dat), in a folder or a zip"
OPTIONS = ()
PUBLISHER = "https://github.com/THUDM/HGB"
NAMES = {"hgb-acm": "ACM.zip", "hgb-dblp": "DBLP.zip", "hgb-imdb": "IMDB.zip"}
_VALIDATION_SHARE, _MOST_CLASSES = 0.2, 2**16


def locate(name: str, root: Path) -> Path:
    """The folder of a named set. Its publisher has no address that a program can fetch from."""
    if not recognizes(root / name):
        raise NearhopError(
            f"{name} is missing or damaged in {root}; get {NAMES[name]} through {PUBLISHER} and "
            f"put it in {root / name}, or set NEARHOP_DATA to a folder that has the set"
        )
    return root / name


def recognizes(path: Path) -> bool:
    return bool(_homes(path))


def read(path: Path, options: Any = None) -> TypedGraph:
    home, *others = _homes(path)
    if others:
        raise NearhopError(f"it holds {1 + len(others)} sets; give the folder or the zip of one")
    info = _info(home)
    with _opened(home, "node.dat") as lines:
        nodes = read_nodes(lines)
    types = _names(_entry(info, "node.dat", "node type"), list(nodes.ids))
    numbering = _Numbering(nodes.ids)
    relations, notes = _relations(home, info, types, numbering)
    graph = TypedGraph(
        {types[kind]: len(ids) for kind, ids in nodes.ids.items()},
        relations,
        types[min(types)],
        {types[kind]: rows for kind, rows in nodes.x.items()},
        notes=(f"Read HGB's files: {len(types)} node types, {len(relations)} relations.", *notes),
    )
    target, fields = _labels(home, numbering)
    classes = _entry(info, "label.dat", "node type", str(target))
    count = fields["y"].shape[1] if fields["y"].ndim == 2 else fields["y"].max() + 1
    note = (
        f"Of the labelled {types[target]} nodes in label.dat, {fields['train_mask'].sum():,} train "
        f"and a fixed fifth, {fields['val_mask'].sum():,}, validate."
    )
    return replace(
        graph,
        target=types[target],
        node_ids=nodes.ids[target],
        classes=tuple(_names(classes, list(range(max(count, len(classes))))).values()),
        notes=(*graph.notes, note),
        **fields,
    )


def _homes(path: Path) -> list[Any]:
    """The folders, on disk or in a zip, that hold a node.dat. Unpacked files come before a zip."""
    if path.is_dir():
        found = [*path.glob("node.dat")] or sorted(path.glob("*/node.dat"))
        archives = [] if found else sorted(path.glob("*.zip"))
        return [file.parent for file in found] + [home for a in archives for home in _homes(a)]
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.split("/")[-1] == "node.dat"]
    except (zipfile.BadZipFile, FileNotFoundError):
        return []
    return [zipfile.Path(path, name.removesuffix("node.dat")) for name in names]


@contextmanager
def _opened(home: Any, name: str) -> Iterator[IO[str]]:
    if not (home / name).exists():
        raise NearhopError(f"{name} is missing; put it beside node.dat")
    try:
        with (home / name).open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise NearhopError(f"cannot unpack {name} ({error}); copy the zip again") from error


def _info(home: Any) -> Any:
    if not (home / "info.dat").exists():
        return {}
    with _opened(home, "info.dat") as file:
        try:
            return json.load(file)
        except json.JSONDecodeError as error:
            raise NearhopError(f"info.dat is not JSON ({error}); mend or remove it") from error


def _entry(info: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        info = info.get(key) if isinstance(info, dict) else None
    return info if isinstance(info, dict) else {}


def _names(given: dict[str, Any], numbers: list[int]) -> dict[int, str]:
    """A distinct name for each number. One that is missing or shared has the number in it."""
    names = [str(given.get(str(number), number)) for number in numbers]
    pairs = zip(numbers, names, strict=True)
    return {number: name if names.count(name) == 1 else f"{name}{number}" for number, name in pairs}


class _Numbering:
    """From the files' ids to a type, and a place among the nodes of that type."""

    def __init__(self, ids: dict[int, np.ndarray]) -> None:
        self.counts = {kind: len(own) for kind, own in ids.items()}
        order = np.argsort(every := np.concatenate(list(ids.values())))
        self.ids = every[order]
        self.kinds = np.repeat(list(ids), list(self.counts.values()))[order]
        self.places = np.concatenate([np.arange(len(own)) for own in ids.values()])[order]
        if (twice := self.ids[1:][np.diff(self.ids) == 0]).size:
            raise NearhopError(f"node.dat lists the id {twice[0]} twice; give each node its own")

    def find(self, ids: np.ndarray, what: str) -> tuple[int, np.ndarray]:
        at = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        if (unknown := ids[self.ids[at] != ids]).size:
            raise NearhopError(f"{what} include {unknown[0]}, which node.dat lacks; correct either")
        kinds = self.kinds[at]
        if (other := kinds != kinds[0]).any():
            raise NearhopError(
                f"{what} include nodes {ids[0]} and {ids[other][0]}, of different types; "
                "keep them to one type"
            )
        return int(kinds[0]), self.places[at].astype(np.int32)


def _relations(
    home: Any, info: Any, types: dict[int, str], numbering: _Numbering
) -> tuple[dict[str, Relation], list[str]]:
    with _opened(home, "link.dat") as file, warnings.catch_warnings(action="ignore"):
        try:
            links = np.loadtxt(filter(str.strip, file), "i8,i8,i8,f8", ndmin=1)
        except ValueError as error:
            raise NearhopError(
                f"link.dat: {str(error).split(';')[0].rstrip('.')}; write a sender, a receiver, "
                "a relation number and a weight on each line, with tabs between them"
            ) from error
    senders, receivers, kinds, weights = (links[name] for name in links.dtype.names or ())
    meanings = _entry(info, "link.dat", "link type")
    given = {key: _entry(meanings, key).get("meaning", key) for key in meanings}
    relations = {}
    for kind, name in _names(given, np.unique(kinds).tolist()).items():
        (start, first), (end, second) = (
            numbering.find(ids[kinds == kind], f"in link.dat, the {role} of relation {kind}")
            for ids, role in ((senders, "senders"), (receivers, "receivers"))
        )
        relations[name] = Relation(types[start], types[end], first, second)
    return relations, ["Ignored the weights in link.dat."] * bool((weights != 1).any())


def _labels(home: Any, numbering: _Numbering) -> tuple[int, dict[str, Any]]:
    """The labelled type, and its labels and masks."""
    labels = _label_lists(home, "label.dat", {})
    if not (known := len(labels)):
        raise NearhopError("label.dat is empty; list the training nodes in it")
    if (home / "label.dat.test").exists():
        labels = _label_lists(home, "label.dat.test", labels)
    target, nodes = numbering.find(np.array(list(labels)), "the labelled nodes")
    count, lists = numbering.counts[target], list(labels.values())
    if max(map(len, lists)) == 1:
        y = np.full(count, -1, np.int32)
        y[nodes] = np.ravel(lists)
    else:
        y = np.full((count, max(map(max, lists)) + 1), -1, np.int32)
        y[nodes] = 0
        y[np.repeat(nodes, list(map(len, lists))), np.concatenate(lists)] = 1
    shuffled = np.random.default_rng(0).permutation(np.sort(nodes[:known]))
    val, train = np.split(shuffled, [int(_VALIDATION_SHARE * known)])
    parts = {"train_mask": train, "val_mask": val, "test_mask": nodes[known:]}
    return target, {"y": y} | {name: np.isin(range(count), part) for name, part in parts.items()}


def _label_lists(home: Any, name: str, earlier: dict[int, list[int]]) -> dict[int, list[int]]:
    labels = dict(earlier)
    with _opened(home, name) as lines:
        for place, node, _, text in records(lines, name, least=4):
            words = [word.strip() for word in text.split(",")]
            if not all(w.isdecimal() and len(w) < 9 and int(w) < _MOST_CLASSES for w in words):
                raise NearhopError(
                    f"{place} has the labels {text[:40]!r}; "
                    "write class numbers from 0, with commas between them"
                )
            if node in labels:
                raise NearhopError(f"{place}: node {node} has been labelled before; list it once")
            labels[node] = list(map(int, words))
    return labels

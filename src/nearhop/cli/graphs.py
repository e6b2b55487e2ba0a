"""The `data` section: which graph to read, and what to do to its features and split."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from nearhop.cli.job import Job
from nearhop.cli.typed import TEXT, Flag, Rule, Text, number, one_of, whole
from nearhop.data.options import DECIMALS, KEYS, LABEL_TYPES, Like, Options, names_json
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.data.store import Store
    from nearhop.graph.graph import Graph

READING, SPLIT = "graph.json", "split.csv"
_READING_VERSION = 1


def _is_column(value: Any) -> bool:
    return isinstance(value, str | int) and value is not True


def _are_columns(value: Any) -> bool:
    return all(map(_is_column, value if isinstance(value, list | tuple) else [value]))


_SHARE = number("a share above 0 and at most 1", lambda value: 0 < value <= 1)
_Column = Annotated[Any, Rule("a name or a number", _is_column).or_null()]
_Columns = Annotated[Any, Rule("a name or a number, or a [list] of them", _are_columns).or_null()]
_Choice = Annotated[bool | None, Rule("true or false", lambda v: isinstance(v, bool)).or_null()]


@dataclass(frozen=True)
class DataConfig:
    """Every key has a default, so that a run saved before the key existed still opens."""

    name: Text = "file"
    root: Annotated[str | None, TEXT.or_null()] = None
    path: Annotated[str | None, TEXT.or_null()] = None
    normalize: Flag = False
    communities: Annotated[int | None, whole(1, bits=20).or_null()] = None
    train_fraction: Annotated[float | None, _SHARE.or_null()] = None
    split_seed: Annotated[int, whole(0, bits=32)] = 0
    nodes: Annotated[str | None, TEXT.or_null()] = None
    id: _Column = None
    label: _Columns = None
    label_type: Annotated[str | None, one_of(*LABEL_TYPES).or_null()] = None
    unlabelled: _Columns = None
    features: _Columns = None
    ignore: _Columns = None
    fill: Annotated[float | None, number("a number", lambda _: True).or_null()] = None
    split: _Column = None
    sender: _Column = None
    receiver: _Column = None
    weight: _Column = None
    undirected: _Choice = None
    header: _Choice = None
    decimal: Annotated[str | None, one_of(*DECIMALS).or_null()] = None
    encoding: Annotated[str | None, TEXT.or_null()] = None

    def __post_init__(self) -> None:
        if self.name == "file" and self.path is None:
            raise NearhopError("data=file needs a graph file or folder; add data.path=PATH")
        if self.name != "file" and self.path is not None:
            raise NearhopError(f"data.path is set, but the data set is {self.name}; add data=file")
        if self.name != "demo" and self.communities is not None:
            raise NearhopError("data.communities sizes only data=demo; set data.communities=null")

    @property
    def source(self) -> str:
        """What to give `nearhop.load`."""
        return self.path or self.name

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `nearhop.load` that are not at their defaults, but for `root`."""
        chosen = {key: getattr(self, key) for key in KEYS if getattr(self, key) is not None}
        return chosen | ({"split_seed": self.split_seed} if self.split_seed else {})

    @property
    def inputs(self) -> list[str]:
        """The files and folders that are read, once the config is `anchored`."""
        place = self.path or (self.root and str(Path(self.root, self.name)))
        lists = names_json(self.features) and self.features
        return [path for path in (place, self.nodes, lists) if path]

    def __hash__(self) -> int:
        return hash(repr(self))  # Some keys take lists.


def anchored(data: DataConfig, job: Job) -> DataConfig:
    """`data` with absolute paths, so that it means the same from any folder and environment."""
    from nearhop.data.loading import data_root

    if data.nodes is not None:
        data = replace(data, nodes=str(job.path(data.nodes)))
    if names_json(data.features):
        data = replace(data, features=str(job.path(data.features)))
    if data.path is not None:
        return replace(data, root=None, path=str(job.path(data.path)))
    root = None if data.name == "demo" else str(job.path(data_root(data.root)))
    return replace(data, root=root)


def load_graph(data: DataConfig, like: Like | None = None) -> Any:
    """A `Graph`, or a `TypedGraph`, in memory."""
    from nearhop.data.demo import demo_graph
    from nearhop.data.loading import load
    from nearhop.data.transforms import normalize_rows, redraw_split
    from nearhop.graph.graph import Graph

    if data.communities is None:
        graph = load(data.source, root=data.root, like=like, **data.options)
    else:
        Options(**{key: getattr(data, key) for key in KEYS}).check_only((), "the demo graph")
        graph = demo_graph(communities=data.communities)
    for key in ("normalize", "train_fraction"):
        if getattr(data, key) and not isinstance(graph, Graph):
            raise NearhopError(f"data.{key} does not apply to a typed graph; leave it out")
    if data.train_fraction is not None:
        graph = redraw_split(graph, data.train_fraction, data.split_seed)
    return normalize_rows(graph) if data.normalize else graph


def open_graph(data: DataConfig) -> Any:
    """As `load_graph`, but a store stays on disk unless it is to be changed or needs a split."""
    from nearhop.graph.graph import MASKS

    store = unchanged_store(data)
    if store is not None and ("y" not in store or any(mask in store for mask in MASKS)):
        return store
    return load_graph(data)


def unchanged_store(data: DataConfig) -> "Store | None":
    """The store that `data` names, if it names one and asks for no change to it."""
    from nearhop.data.store import is_store, open_store

    changes = data.options or data.normalize or data.train_fraction
    return (
        open_store(data.path) if data.path and is_store(Path(data.path)) and not changes else None
    )


def read_like(run: Path, trained: DataConfig) -> Like:
    """How to read another graph for a run's model. A table gives the run's columns, by name."""
    saved = _saved_reading(run)
    columns = saved.get("columns")
    return Like(columns and tuple(columns), saved.get("width", 0), trained.options)


def class_names(run: Path) -> tuple[str, ...] | None:
    return tuple(_saved_reading(run).get("classes") or ()) or None


def save_reading(folder: Path, graph: "Graph | Store") -> None:
    """Keep with a run the names of its classes and features and, if it was drawn, its split."""
    from nearhop.data.atomic import atomic_file
    from nearhop.data.split_table import write_split
    from nearhop.data.splits import DRAWN

    reading = {
        "version": _READING_VERSION,
        "classes": graph.classes,
        "columns": getattr(graph, "columns", None),
        "width": feature_width(graph),
    }
    with atomic_file(folder / READING) as new:
        new.write_text(json.dumps(reading))
    if any(note.startswith(DRAWN) for note in graph.notes):
        write_split(folder / SPLIT, graph)


def feature_width(graph: Any) -> int:
    """Of a graph, a store, or a typed graph's labelled nodes. 0 if there are no features."""
    if hasattr(graph, "num_features"):
        return graph.num_features
    shape = graph.shape("x") if hasattr(graph, "shape") else getattr(graph.x, "shape", None)
    return shape[-1] if shape else 0


def _saved_reading(run: Path) -> dict[str, Any]:
    """Empty for a run from before the file existed."""
    if not (file := run / READING).exists():
        return {}
    try:
        saved: dict[str, Any] = json.loads(file.read_text())
        is_newer = saved["version"] > _READING_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NearhopError(f"{file} is damaged; restore it, or train again") from error
    if is_newer:
        raise NearhopError(f"{file} was written by a newer nearhop; upgrade it")
    return saved

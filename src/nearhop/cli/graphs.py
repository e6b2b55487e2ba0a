"""The `data` section: which graph to read, and what to do to its features and split."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from nearhop.cli.job import Job
from nearhop.cli.typed import TEXT, Flag, Text, number, whole
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.graph.graph import Graph

_SHARE = number("a share above 0 and at most 1", lambda value: 0 < value <= 1)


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


def anchored(data: DataConfig, job: Job) -> DataConfig:
    """`data` with absolute paths, so that it means the same from any folder and environment."""
    from nearhop.data.loading import data_root

    if data.path is not None:
        return replace(data, root=None, path=str(job.path(data.path)))
    root = None if data.name == "demo" else str(job.path(data_root(data.root)))
    return replace(data, root=root)


def load_graph(data: DataConfig) -> "Graph":
    from nearhop.data.demo import demo_graph
    from nearhop.data.loading import load
    from nearhop.data.transforms import normalize_rows, redraw_split

    if data.communities is None:
        graph = load(data.source, root=data.root)
    else:
        graph = demo_graph(communities=data.communities)
    if data.train_fraction is not None:
        graph = redraw_split(graph, data.train_fraction, data.split_seed)
    return normalize_rows(graph) if data.normalize else graph

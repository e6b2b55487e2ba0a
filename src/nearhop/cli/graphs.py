"""The `data` section: which graph to read, and what to do to its features."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from nearhop.cli.typed import TEXT, Flag, Text
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.graph.graph import Graph


@dataclass(frozen=True)
class DataConfig:
    """Every key has a default, so that a run saved before the key existed still opens."""

    name: Text = "file"
    root: Annotated[str | None, TEXT.or_null()] = None
    path: Annotated[str | None, TEXT.or_null()] = None
    normalize: Flag = False

    def __post_init__(self) -> None:
        if self.name == "file" and self.path is None:
            raise NearhopError("data=file needs a graph file or folder; add data.path=PATH")
        if self.name != "file" and self.path is not None:
            raise NearhopError(f"data.path is set, but the data set is {self.name}; add data=file")

    @property
    def source(self) -> str:
        """What to give `nearhop.load`."""
        return self.path or self.name


def anchored(data: DataConfig, working_folder: Path) -> DataConfig:
    """`data` with absolute paths, so that it means the same from any folder and environment."""
    from nearhop.data.loading import data_root

    if data.path is not None:
        return replace(data, root=None, path=str(working_folder / Path(data.path).expanduser()))
    root = None if data.name == "demo" else str(working_folder / data_root(data.root))
    return replace(data, root=root)


def load_graph(data: DataConfig) -> "Graph":
    from nearhop.data.loading import load
    from nearhop.data.transforms import normalize_rows

    graph = load(data.source, root=data.root)
    return normalize_rows(graph) if data.normalize else graph

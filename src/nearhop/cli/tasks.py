"""The `task` section: what is learnt, and so how many outputs the model needs."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from nearhop.cli.graphs import DataConfig, feature_width
from nearhop.cli.typed import Count, Text, number, one_of, whole
from nearhop.errors import NearhopError

_SHARE = number("a share, at least 0 and below 1", lambda value: 0 <= value < 1).or_null()
_COUNTED = {"classification": "classes", "multilabel": "labels", "regression": "targets"}
_LINK_WIDTH = 64


@dataclass(frozen=True)
class TaskConfig:
    name: Annotated[str, one_of("node", "link")] = "node"
    kind: Annotated[str, one_of("auto", *_COUNTED)] = "auto"
    metric: Text = "auto"
    embedding: Count = 64
    val: Annotated[float | None, _SHARE] = None
    test: Annotated[float | None, _SHARE] = None
    negatives: Annotated[int | None, whole(1, bits=10).or_null()] = None

    def __post_init__(self) -> None:
        if self.name == "node" and self.of_links:
            raise NearhopError(
                f"task.{next(iter(self.of_links))} applies only to links; add task=link, or split "
                "the nodes with data.train_fraction"
            )
        if self.name == "link" and self.kind != "auto":
            raise NearhopError("task.kind describes nodes' labels; with task=link leave it out")

    @property
    def of_links(self) -> dict[str, Any]:
        """The keys that only a link task has, if they are set."""
        values = {"val": self.val, "test": self.test, "negatives": self.negatives}
        return {key: value for key, value in values.items() if value is not None}


class ChosenTask(NamedTuple):
    """A task on one graph.

    Attributes:
        task: The keyword of `fit`.
        outputs: The model's.
        sizes: The graph's counts, by their names in result.json.
        record: What else `nearhop predict` needs in result.json.
        examples: Counts the training examples, which for links takes a pass over the edges.
    """

    task: Any
    outputs: int
    sizes: dict[str, int]
    record: dict[str, str]
    examples: Callable[[], int]


def choose_task(config: TaskConfig, data: DataConfig, graph: Any, hidden: Any) -> ChosenTask:
    """A link task's outputs are as wide as the model's `hidden`, if that is a number."""
    from nearhop.training.tasks import Links, Nodes
    from nearhop.training.tasks.posing import lacks_features

    sizes = {"nodes": graph.num_nodes, "edges": graph.num_edges, "features": feature_width(graph)}
    record = {"node_digest": node_digest(graph)} if lacks_features(graph) else {}
    shared: dict[str, Any] = {"metric": config.metric, "embedding": config.embedding}
    if config.name == "link":
        links = Links(**config.of_links, split_seed=data.split_seed, **shared)
        width = hidden if type(hidden) is int else _LINK_WIDTH
        return ChosenTask(
            links, width, sizes, {"task": "link", **record}, lambda: len(links.on(graph)[1].train)
        )
    said_values = config.kind == "auto" and data.label_type == "values"
    nodes = Nodes("regression" if said_values else config.kind, **shared)
    posed = nodes.on(graph)
    sizes[_COUNTED[posed.kind]] = posed.outputs
    return ChosenTask(
        nodes, posed.outputs, sizes, {"task": posed.kind, **record}, posed.train.__len__
    )


def node_digest(graph: Any) -> str:
    """A hash of the nodes' own ids in their order, which embeddings are learnt in."""
    ids = own_ids(graph)
    named = graph.num_nodes if ids is None else ids.tolist()
    return hashlib.sha256(json.dumps(named).encode()).hexdigest()


def own_ids(graph: Any) -> Any:
    """The user's id of each node that has an output, or None if they are 0, 1, 2, ..."""
    if hasattr(graph, "labelled"):
        return graph.labelled().node_ids
    return graph.user_ids() if hasattr(graph, "user_ids") else graph.node_ids

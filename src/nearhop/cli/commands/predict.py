"""Run a trained model over every node of a graph, and write a table with a row for each.

examples:
  nearhop predict run=outputs/RUN out=predictions.csv          the graph it was trained on
  nearhop predict run=outputs/RUN data.path=store out=new.csv  another with the same features
  nearhop predict run=outputs/RUN columns=embeddings out=embeddings.parquet
  nearhop predict run=outputs/LINKS top=5 out=best.csv         each node's best new links
  nearhop predict run=outputs/LINKS pairs=pairs.csv out=scores.csv
"""

import os
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from nearhop.cli import graphs, process
from nearhop.cli.graphs import DataConfig, anchored
from nearhop.cli.job import Job
from nearhop.cli.run_folder import SavedRun, open_run
from nearhop.cli.tasks import node_digest, own_ids
from nearhop.cli.typed import TEXT, Text, one_of, whole
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.data.prediction_table import Columns
    from nearhop.training.inference import Inference

_TOP = 10


@dataclass(frozen=True)
class DataChoice(DataConfig):
    """The name "run" means the run's own graph, or the file at `path` if that is set."""

    def __post_init__(self) -> None:
        if self.name != "run":
            super().__post_init__()


@dataclass(frozen=True)
class Config:
    run: Text
    out: Text
    data: DataChoice
    columns: Annotated[str, one_of("auto", "probabilities", "outputs", "embeddings", "none")]
    pairs: Annotated[str | None, TEXT.or_null()]
    top: Annotated[int | None, whole(1, bits=14).or_null()]
    kernel: Annotated[str, one_of("auto", "xla", "jit")]
    chunk: Annotated[int, whole(1, bits=30)]


def run(config: Config, job: Job) -> None:
    started, say = time.perf_counter(), partial(print, flush=True)
    process.import_for_good("nearhop.training")
    process.configure_jax()
    from nearhop.data.prediction_table import check_destination, write_predictions
    from nearhop.training.inference import infer

    saved = _open_one_run(folder := job.path(config.run))
    task = saved.result.get("task", "classification")
    config = _settled(config, task)
    data = _chosen_data(config.data, saved.data, job)
    out, listed = job.path(config.out), config.pairs and job.path(config.pairs)
    _check_not_an_input(out, *data.inputs, *saved.data.inputs, listed, folder / graphs.SPLIT)
    check_destination(out)
    graph = _open_graph(data, saved, folder)
    pairs = _read_pairs(listed, graph) if listed else None
    say(f"{data.source}: {graph.num_nodes:,} nodes, {graph.num_edges:,} edges")
    for note in (*graph.notes, *["Applied data.normalize to the features."] * data.normalize):
        say(note)

    opened = time.perf_counter()
    result = infer(
        saved.model,
        saved.variables,
        graph,
        embeddings=config.columns == "embeddings" and task != "link",
        normalize=data.normalize,
        chunk=config.chunk,
        kernel=config.kernel,
        on_note=say,
    )
    inferred = time.perf_counter()
    if task == "link":
        columns = _of_links(config, result, graph, pairs)
    else:
        columns = _of_nodes(config, task, result, graph, graphs.class_names(folder))
    write_predictions(out, len(result.outputs if pairs is None else pairs), columns)
    ended, peak = time.perf_counter(), process.peak_memory_mb()
    say(
        f"{inferred - opened:,.1f} s to infer, {ended - inferred:,.1f} s to write, "
        f"{ended - started:,.1f} s in all"
        + ("" if peak is None else f", {peak:,.0f} MB at the peak")
    )
    say(f"saved in {config.out}")


def _open_one_run(folder: Path) -> SavedRun:
    if not os.path.isdir(folder):
        raise NearhopError(f"there is no folder {folder}; give the one that `nearhop train` named")
    if not os.path.exists(folder / "result.json") and (
        inner := min(folder.glob("*/result.json"), default=None)
    ):
        raise NearhopError(
            f"{folder} is a folder of runs, as a sweep makes; give one, such as run={inner.parent}"
        )
    return open_run(folder)


def _settled(config: Config, task: str) -> Config:
    """With `columns=auto` chosen. Refuses the keys that mean nothing for the run's task."""
    for key in ("pairs", "top"):
        if task != "link" and getattr(config, key) is not None:
            raise NearhopError(f"{key} is for a run that was trained with task=link; leave it out")
    if config.pairs and (config.top or config.columns == "embeddings"):
        key = "top" if config.top else "columns=embeddings"
        raise NearhopError(
            f"{key} gives a row for each node, and pairs one for each pair; drop one"
        )
    if task == "regression" and config.columns == "probabilities":
        raise NearhopError("a regression has no probabilities; leave columns out")
    usual = "outputs" if task == "regression" else "probabilities"
    return replace(config, columns=usual) if config.columns == "auto" else config


def _chosen_data(choice: DataChoice, trained: DataConfig, job: Job) -> DataConfig:
    """The graph to read. Its features are treated as in training, unless the command says not."""
    data: DataConfig = choice
    if choice.name == "run" and choice.path is None:
        data = replace(trained, root=choice.root or trained.root, **choice.options)
    elif choice.name == "run":
        data = replace(choice, name="file")
    told = any(word.lstrip("+").startswith("data.normalize=") for word in job.overrides)
    normalize = choice.normalize if told else trained.normalize
    return anchored(replace(data, normalize=normalize), job)


def _check_not_an_input(out: Path, *places: str | Path | None) -> None:
    from nearhop.data.store import is_store

    target = Path(os.path.realpath(out))
    for place in filter(None, places):
        source = Path(os.path.realpath(place))
        if target.is_relative_to(source) and (os.path.exists(target) or is_store(source)):
            raise NearhopError(f"{out} would change the input {place}; choose another out")


def _open_graph(data: DataConfig, saved: SavedRun, folder: Path) -> Any:
    """The graph before any preprocessing. A store stays on disk."""
    data = replace(data, normalize=False, train_fraction=None, split_seed=0)
    if (graph := graphs.unchanged_store(data)) is None:
        graph = graphs.load_graph(data, graphs.read_like(folder, saved.data))
    if digest := saved.result.get("node_digest"):
        if node_digest(graph) != digest:
            raise NearhopError(
                f"the run learnt an embedding for each node, and {data.source} has other nodes; "
                "give a graph with the same ids in the same order, or train on this one"
            )
    elif (found := graphs.feature_width(graph)) != saved.features:
        raise NearhopError(
            f"{data.source} has {found or 'no'} features for each node, and the model was trained "
            f"on a width of {saved.features}; give a graph with the same features"
        )
    return graph


def _read_pairs(path: Path, graph: Any) -> Any:
    from nearhop.data.tables.pairs import read_pairs

    return read_pairs(path, own_ids(graph), graph.num_nodes)


def _of_nodes(config: Config, task: str, result: "Inference", graph: Any, names: Any) -> "Columns":
    from nearhop.cli.predictions import node_columns

    ids = own_ids(graph)
    return node_columns(task, result.outputs, ids, names, config.columns, result.embeddings)


def _of_links(config: Config, result: "Inference", graph: Any, pairs: Any) -> "Columns":
    from nearhop.cli.predictions import pair_columns, partner_columns
    from nearhop.data.store import Store
    from nearhop.training.tasks.best_links import best_links, pair_scores

    outputs, ids = result.outputs, own_ids(graph)
    if pairs is not None:
        return pair_columns(pairs, pair_scores(outputs, pairs), ids, config.columns)
    graph = graph.graph() if isinstance(graph, Store) else graph
    best = best_links(outputs, graph, config.top or _TOP)
    return partner_columns(*best, outputs, ids, config.columns)

"""Run a trained model over every node of a graph, and write a table with a row for each.

examples:
  nearhop predict run=outputs/RUN out=predictions.csv          the graph it was trained on
  nearhop predict run=outputs/RUN data.path=store out=new.csv  another with the same features
  nearhop predict run=outputs/RUN columns=embeddings out=embeddings.parquet
"""

import os
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from nearhop.cli import process
from nearhop.cli.graphs import DataConfig, anchored, load_graph
from nearhop.cli.job import Job
from nearhop.cli.run_folder import SavedRun, open_run
from nearhop.cli.typed import Text, one_of, whole
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.data.store import Store
    from nearhop.graph.graph import Graph
    from nearhop.training.inference import Inference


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
    columns: Annotated[str, one_of("probabilities", "outputs", "embeddings", "none")]
    kernel: Annotated[str, one_of("auto", "xla", "jit")]
    chunk: Annotated[int, whole(1, bits=30)]


def run(config: Config, job: Job) -> None:
    started, say = time.perf_counter(), partial(print, flush=True)
    process.import_for_good("nearhop.training")
    process.cache_compiled_programs()
    from nearhop.data.prediction_table import check_destination
    from nearhop.training.inference import infer

    saved = _open_one_run(job.path(config.run))
    data = _chosen_data(config.data, saved.data, job)
    out = job.path(config.out)
    _check_not_an_input(out, data, saved.data)
    check_destination(out)
    graph = _open_graph(data, saved.features)
    say(f"{data.source}: {graph.num_nodes:,} nodes, {graph.num_edges:,} edges")
    for note in (*graph.notes, *["Applied data.normalize to the features."] * data.normalize):
        say(note)

    opened = time.perf_counter()
    result = infer(
        saved.model,
        saved.variables,
        graph,
        embeddings=config.columns == "embeddings",
        normalize=data.normalize,
        chunk=config.chunk,
        kernel=config.kernel,
        on_note=say,
    )
    inferred = time.perf_counter()
    _write(out, result, config.columns)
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


def _chosen_data(choice: DataChoice, trained: DataConfig, job: Job) -> DataConfig:
    """The graph to read. Its features are treated as in training, unless the command says not."""
    data: DataConfig = choice
    if choice.name == "run" and choice.path is None:
        data = replace(trained, root=choice.root or trained.root)
    elif choice.name == "run":
        data = replace(choice, name="file")
    told = any(word.lstrip("+").startswith("data.normalize=") for word in job.overrides)
    normalize = choice.normalize if told else trained.normalize
    return anchored(replace(data, normalize=normalize), job)


def _check_not_an_input(out: Path, *sources: DataConfig) -> None:
    """A run's own files need no check, since none has a table's suffix."""
    from nearhop.data.store import is_store

    target = Path(os.path.realpath(out))
    for data in sources:
        if place := data.path or (data.root and os.path.join(data.root, data.name)):
            source = Path(os.path.realpath(place))
            if target.is_relative_to(source) and (os.path.exists(target) or is_store(source)):
                raise NearhopError(f"{out} would change the graph {place}; choose another out")


def _open_graph(data: DataConfig, features: int) -> "Graph | Store":
    """The graph before any preprocessing. A store stays on disk."""
    from nearhop.data.store import is_store, open_store

    graph: Graph | Store
    if data.path and is_store(Path(data.path)):
        graph = open_store(data.path)
        shape = graph.shape("x")
    else:
        graph = load_graph(replace(data, normalize=False, train_fraction=None))
        shape = getattr(graph.x, "shape", None)
    if (found := shape[-1] if shape else "no") != features:
        raise NearhopError(
            f"{data.source} has {found} features for each node, and the model was trained on a "
            f"width of {features}; give a graph with the same features"
        )
    return graph


def _write(out: Path, result: "Inference", columns: str) -> None:
    import numpy as np
    from scipy.special import softmax

    from nearhop.data.prediction_table import write_predictions

    outputs = result.outputs
    write = partial(write_predictions, out, outputs)
    if (embeddings := result.embeddings) is not None:
        flat = embeddings.reshape(len(outputs), np.prod(embeddings.shape[1:], dtype=int))
        write("embedding", flat.__getitem__)
    elif columns == "probabilities":
        # NumPy reduces short rows faster when the columns are contiguous.
        write("probability", lambda rows: softmax(np.asfortranarray(outputs[rows], "f4"), axis=1))
    else:
        write("output", outputs.__getitem__ if columns == "outputs" else None)

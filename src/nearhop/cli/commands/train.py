"""Train a model on a graph, and save the run in a new folder under outputs/.

examples:
  nearhop train                                  a generated graph, with no download
  nearhop train experiment=cora-gcn              a published recipe
  nearhop train data.path=graph.npz model=sage model.hidden=128
  nearhop train -m model=gcn,gat seed=0,1,2      a sweep of six runs
  nearhop train -m model._target_=my_module.MyModel +model.alpha=0.1,0.2
"""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from nearhop.cli import process, run_folder
from nearhop.cli.graphs import DataConfig, anchored, load_graph
from nearhop.cli.job import Job
from nearhop.cli.losses import LossConfig, build_loss
from nearhop.cli.models import ModelConfig, build_model, fit_to_class, with_outputs
from nearhop.cli.optimizers import OptimizerConfig, build_optimizer
from nearhop.cli.progress import epoch_display
from nearhop.cli.provenance import provenance
from nearhop.cli.typed import Count, one_of, unparse, whole
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.graph.graph import Graph

_MANY_CLASSES = 2**16


@dataclass(frozen=True)
class TrainConfig:
    epochs: Count
    eval_every: Count
    patience: Annotated[int | None, whole(1).or_null()]
    loss: LossConfig


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    seed: Annotated[int, whole(0, bits=32)]
    kernel: Annotated[str, one_of("auto", "xla", "jit")]
    prune: Annotated[str, one_of("auto", "both", "backward", "none")]
    paths: Annotated[str, one_of("prepared", "on_the_fly")]
    train: TrainConfig
    optimizer: OptimizerConfig


def run(config: Config, job: Job) -> float | None:
    """Train, and return the validation metric, which a sweeper can maximise."""
    started = time.perf_counter()
    with run_folder.claimed(job.folder):
        process.import_for_good("nearhop.training")
        process.cache_compiled_programs()
        from nearhop.training.fit import fit

        # Everything that can be checked without the graph is, since reading that may take long.
        model, notes = fit_to_class(config.model, job)
        optimizer = build_optimizer(config.optimizer, config.train.epochs)
        loss = build_loss(config.train.loss)
        data = anchored(config.data, job)
        graph = load_graph(data)
        sizes = _sizes(graph, data.source)
        config = replace(config, data=data, model=with_outputs(model, sizes["classes"]))
        run_folder.save_settings(job.folder, unparse(config), provenance(job))
        notes = [*graph.notes, *notes]
        _introduce(config, sizes, notes)

        before_fit = time.perf_counter() - started
        with epoch_display(config.train.epochs) as on_epoch:
            fitted = fit(
                build_model(config.model),
                graph,
                optimizer=optimizer,
                loss=loss,
                epochs=config.train.epochs,
                eval_every=config.train.eval_every,
                patience=config.train.patience,
                seed=config.seed,
                kernel=config.kernel,
                prune=config.prune,
                paths=config.paths,
                on_epoch=on_epoch,
            )
        result = {
            "metric": fitted.metric,
            "val_metric": fitted.val_metric,
            "test_metric": fitted.test_metric,
            "best_epoch": fitted.best_epoch,
            **sizes,
            "parameters": fitted.parameters,
            "kernel": fitted.kernel,
            "device": fitted.device,
            "prune": fitted.prune,
            "kept": fitted.kept,
            "epoch_seconds": fitted.epoch_seconds,
            "setup_seconds": before_fit + fitted.setup_seconds,
            "total_seconds": time.perf_counter() - started,
            "peak_rss_mb": process.peak_memory_mb(),
            "notes": [*notes, *fitted.notes],
            "losses": [float(value) for value in fitted.losses],
        }
        run_folder.save_outcome(job.folder, fitted.variables, result)
    print(*fitted.notes, *_summary(result, job), sep="\n", flush=True)
    return fitted.val_metric


def _sizes(graph: "Graph", source: str) -> dict[str, int]:
    from nearhop.training.task import node_classification

    if graph.x is None or not graph.x.shape[-1]:
        raise NearhopError(f"{source} has no node features, which training needs; add `x`")
    classes = int(node_classification(graph).labels.max()) + 1
    if classes > max(graph.num_nodes, _MANY_CLASSES):
        raise NearhopError(
            f"{source} has the label {classes - 1} on {graph.num_nodes:,} nodes, which would take "
            "that many outputs; number the classes 0, 1, 2, ..."
        )
    return {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": graph.x.shape[-1],
        "classes": classes,
    }


def _introduce(config: Config, sizes: dict[str, int], notes: list[str]) -> None:
    counts = ", ".join(f"{count:,} {what}" for what, count in sizes.items())
    arguments = ", ".join(f"{key}={value}" for key, value in config.model.arguments.items())
    model = f"{config.model._target_.rpartition('.')[2]}({arguments})"
    print(f"{config.data.source}: {counts}", model, *notes, sep="\n", flush=True)


def _summary(result: dict[str, Any], job: Job) -> list[str]:
    scores = {"validation": result["val_metric"], "test": result["test_metric"]}
    measured = ", ".join(f"{part} {v:.4f}" for part, v in scores.items() if v is not None)
    epoch, total, peak = (result[key] for key in ("epoch_seconds", "total_seconds", "peak_rss_mb"))
    inside = job.folder.is_relative_to(job.working_folder)
    kept = "; ".join(
        f"{part} " + ", ".join(f"{layer['nodes']:.1%}/{layer['edges']:.1%}" for layer in layers)
        for part, layers in result["kept"].items()
    )
    return [
        f"pruning: {result['prune']}; nodes/edges kept by layer: {kept}",
        f"{result['metric']} at epoch {result['best_epoch']} of {len(result['losses'])}: "
        + (measured or "not measured"),
        f"{result['parameters']:,} parameters, {result['kernel']} kernels on {result['device']}",
        f"{1000 * epoch:,.1f} ms an epoch, {total:,.1f} s in all"
        + ("" if peak is None else f", {peak:,.0f} MB at the peak"),
        f"saved in {job.folder.relative_to(job.working_folder) if inside else job.folder}",
    ]

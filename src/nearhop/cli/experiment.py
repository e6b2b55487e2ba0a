"""From the config of `nearhop train` to a model, a graph and the keywords of `fit`.

A section of `Config` takes part through whichever of these methods it has:

before_jax(job)       settle the process, such as its devices
keywords(graph, job)  its keywords of `fit`
"""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from nearhop.cli import process
from nearhop.cli.graphs import DataConfig, anchored, load_graph
from nearhop.cli.job import Job
from nearhop.cli.losses import LossConfig, build_loss
from nearhop.cli.models import ModelConfig, build_model, fit_to_class, with_outputs
from nearhop.cli.optimizers import OptimizerConfig, build_optimizer
from nearhop.cli.typed import Count, one_of, whole
from nearhop.errors import NearhopError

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


@dataclass(frozen=True)
class Experiment:
    """Everything for `fit(model, graph, **keywords)`.

    Attributes:
        config: With absolute paths and the model's exact arguments.
        sizes: The graph's counts, by their names in result.json.
        notes: What was done to the graph and the model's keys, a sentence each.
    """

    config: Config
    model: Any
    graph: Any
    keywords: dict[str, Any]
    sizes: dict[str, int]
    notes: list[str]

    def introduction(self) -> list[str]:
        counts = ", ".join(f"{count:,} {what}" for what, count in self.sizes.items())
        model = self.config.model
        arguments = ", ".join(f"{key}={value}" for key, value in model.arguments.items())
        name = model._target_.rpartition(".")[2]
        return [f"{self.config.data.source}: {counts}", f"{name}({arguments})", *self.notes]


def start_jax(config: Config, job: Job) -> None:
    """Let the sections settle the process, and then import JAX. Call it before `assemble`."""
    for section in _sections(config, "before_jax"):
        section.before_jax(job)
    process.import_for_good("nearhop.training")
    process.cache_compiled_programs()


def assemble(config: Config, job: Job) -> Experiment:
    """Read the graph and build the rest. `config` may be of a subclass with further keys."""
    # Everything that can be checked without the graph is, since reading that may take long.
    model, notes = fit_to_class(config.model, job)
    keywords = {
        "optimizer": build_optimizer(config.optimizer, config.train.epochs),
        "loss": build_loss(config.train.loss),
        "epochs": config.train.epochs,
        "eval_every": config.train.eval_every,
        "patience": config.train.patience,
        "seed": config.seed,
        "kernel": config.kernel,
        "prune": config.prune,
        "paths": config.paths,
    }
    data = anchored(config.data, job)
    graph = load_graph(data)
    sizes = _sizes(graph, data.source)
    config = replace(config, data=data, model=with_outputs(model, sizes["classes"]))
    for section in _sections(config, "keywords"):
        keywords |= section.keywords(graph, job)
    notes = [*graph.notes, *notes]
    return Experiment(config, build_model(config.model), graph, keywords, sizes, notes)


def _sections(config: Config, method: str) -> list[Any]:
    values = (getattr(config, field.name) for field in fields(config))
    return [value for value in values if hasattr(value, method)]


def _sizes(graph: Any, source: str) -> dict[str, int]:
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

"""From the config of `nearhop train` to a model, a graph and the keywords of `fit`.

A section of `Config` takes part through whichever of these methods it has:

before_jax(job)       settle the process, such as its devices
keywords(graph, job)  its keywords of `fit`
"""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Annotated, Any

from nearhop.cli import process
from nearhop.cli.graphs import DataConfig, anchored, open_graph
from nearhop.cli.job import Job
from nearhop.cli.losses import LossConfig, build_loss
from nearhop.cli.models import ModelConfig, build_model, fit_to_class, with_outputs
from nearhop.cli.optimizers import OptimizerConfig, build_optimizer
from nearhop.cli.pool import PoolConfig
from nearhop.cli.sampling import CacheConfig, Features, SamplerConfig
from nearhop.cli.sharing import GRAPH
from nearhop.cli.tasks import TaskConfig, choose_task
from nearhop.cli.typed import Count, number, one_of, whole

SCHEDULE = ("epochs", "eval_every", "patience")
"""The keywords of `fit` that are the loop's. `get_ready` takes the others."""
_PLAIN = ("seed", "kernel", "prune", "paths", "precision", "features")


@dataclass(frozen=True)
class TrainConfig:
    epochs: Count
    eval_every: Count
    patience: Annotated[int | None, whole(1).or_null()]
    loss: LossConfig


@dataclass(frozen=True)
class CheckpointConfig:
    seconds: Annotated[float, number("a number, 0 or more", lambda value: value >= 0)]


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    task: TaskConfig
    sampler: SamplerConfig
    cache: CacheConfig
    pool: PoolConfig
    seed: Annotated[int, whole(0, bits=32)]
    kernel: Annotated[str, one_of("auto", "xla", "jit")]
    prune: Annotated[str, one_of("auto", "both", "backward", "none")]
    paths: Annotated[str, one_of("prepared", "on_the_fly")]
    precision: Annotated[str, one_of("float32", "bfloat16")] = field(
        default="float32", kw_only=True
    )
    features: Features
    train: TrainConfig
    optimizer: OptimizerConfig
    checkpoint: CheckpointConfig


@dataclass(frozen=True)
class Experiment:
    """Everything for `fit(model, graph, **keywords)`.

    Attributes:
        config: With absolute paths and the model's exact arguments.
        sizes: The graph's counts, by their names in result.json.
        record: What result.json says of the task.
        notes: What was done to the graph and the model's keys, a sentence each.
    """

    config: Config
    model: Any
    graph: Any
    keywords: dict[str, Any]
    sizes: dict[str, int]
    record: dict[str, str]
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
    process.configure_jax()


def assemble(config: Config, job: Job) -> Experiment:
    """Read the graph and build the rest. `config` may be of a subclass with further keys."""
    # Everything that can be checked without the graph is, since reading that may take long.
    model, notes = fit_to_class(config.model, job)
    optimizer = build_optimizer(config.optimizer, config.train.epochs)
    loss = build_loss(config.train.loss)
    data = anchored(config.data, job)
    graph = GRAPH.get(job, data, partial(open_graph, data))
    task = choose_task(config.task, data, graph, model.arguments.get("hidden"))
    if config.sampler.name != "full":
        steps = config.sampler.steps(task.examples())
        optimizer = build_optimizer(config.optimizer, config.train.epochs, steps)
    config = replace(config, data=data, model=with_outputs(model, task.outputs))
    keywords = {"task": task.task, "optimizer": optimizer, "loss": loss}
    keywords |= {key: getattr(config.train, key) for key in SCHEDULE}
    keywords |= {key: getattr(config, key) for key in _PLAIN}
    for section in _sections(config, "keywords"):
        keywords |= section.keywords(graph, job)
    notes = [*graph.notes, *notes]
    built = build_model(config.model)
    return Experiment(config, built, graph, keywords, task.sizes, task.record, notes)


def _sections(config: Config, method: str) -> list[Any]:
    values = (getattr(config, field.name) for field in fields(config))
    return [value for value in values if hasattr(value, method)]

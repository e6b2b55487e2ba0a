"""Project the epoch time of pools of 2 to 1,024 devices like this machine's, on a given fabric.

It takes the keys of `nearhop train` too. For each size it makes the real partition and exchange
plan, times the busiest device's work here, and adds what its messages would take.

examples:
  nearhop project data.path=graph.npz fabric.gigabits=10 fabric.microseconds=30
  nearhop project -m pool.partition=metis,hash 'sizes=[8,64]'
"""

import json
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from nearhop.cli import experiment
from nearhop.cli.job import Job
from nearhop.cli.sampling import CacheConfig
from nearhop.cli.typed import Flag, Rule, number, unparse
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    from nearhop.training.projection import Projection
    from nearhop.training.setup import Setup

_SIZES = Rule(
    "a list of numbers from 2 to 1024, such as [2,8,64]",
    lambda v: isinstance(v, list) and bool(v) and all(type(n) is int and 2 <= n <= 1024 for n in v),
)
_HEADINGS = ("devices", "epoch (ms)", "compute (ms)", "network (ms)", "sent (MB)", "balance")


@dataclass(frozen=True)
class FabricConfig:
    gigabits: Annotated[float, number("a number above 0", lambda value: value > 0)]
    microseconds: Annotated[float, number("a number, 0 or more", lambda value: value >= 0)]
    duplex: Flag


@dataclass(frozen=True, kw_only=True)
class Config(experiment.Config):
    sizes: Annotated[list[int], _SIZES]
    fabric: FabricConfig


def run(config: Config, job: Job) -> None:
    if config.pool.devices > 1 or config.pool.distributed:
        raise NearhopError("a projection runs on one device; name the pools with sizes=[2,8,64]")
    if (config.sampler.name, config.features, config.cache) != ("full", "auto", CacheConfig()):
        raise NearhopError(
            "a projection is of training on the whole graph; leave out sampler, features and cache"
        )
    if any(job.folder.iterdir()):
        raise NearhopError(
            f"{job.folder} is not empty; choose another hydra.run.dir (hydra.sweep.dir with -m)"
        )
    experiment.start_jax(config, job)
    import jax

    from nearhop.data.atomic import atomic_file
    from nearhop.pool.cost import Fabric
    from nearhop.training.projection import project

    made, fabric = experiment.assemble(config, job), Fabric(**asdict(config.fabric))
    setup, graph = _posed(made)
    label = (
        f"A projection, not a measurement: each device works like this "
        f"{jax.devices()[0].device_kind}, on a link of {fabric.gigabits:g} Gbit/s and "
        f"{fabric.microseconds:g} microseconds."
    )
    print(*made.introduction(), "", label, "  ".join(_HEADINGS), sep="\n", flush=True)
    found = []
    for size in config.sizes:
        one = project(setup, graph, replace(made.keywords["pool"], devices=size), fabric)
        found.append(asdict(one))
        print(_line(one), flush=True)
    record = {"format_version": 1, "label": label, "projections": found}
    with atomic_file(job.folder / "projection.json") as path:
        path.write_text(json.dumps(record | {"config": unparse(made.config)}, indent=2) + "\n")
    print(f"saved in {job.shown(job.folder)}", flush=True)


def _posed(made: experiment.Experiment) -> tuple["Setup", Any]:
    from nearhop.data.store import Store
    from nearhop.graph.graph import Graph
    from nearhop.training.setup import Setup
    from nearhop.training.tasks.posing import pose

    config, given = made.config, made.keywords
    if not isinstance(made.graph, Graph | Store):
        raise NearhopError("a projection is for one type of node and edge; give such a graph")
    model, graph, task = pose(made.model, made.graph, given["task"], given["loss"])
    choices = config.seed, config.kernel, config.prune, config.paths, config.precision
    return Setup(model, task, given["optimizer"], *choices), graph


def _line(one: "Projection") -> str:
    times = one.epoch_seconds, one.compute_seconds, one.network_seconds
    figures = [*(1000 * t for t in times), one.exchanged_bytes_per_epoch / 1e6, one.load_balance]
    cells = [f"{one.devices:,}", *(f"{figure:,.2f}" for figure in figures)]
    return "  ".join(cell.rjust(len(title)) for cell, title in zip(cells, _HEADINGS, strict=True))

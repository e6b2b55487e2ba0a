"""Show where the time of a run goes, and save a table, plots and a trace in a new folder.

It takes the keys of `nearhop train` too, and profiles the programs that they would run.

examples:
  nearhop profile                                an epoch on a generated graph
  nearhop profile experiment=hgb-acm-han profile.mode=inference
  nearhop profile data.path=graph.npz model=sage sampler=neighbor
  nearhop profile -m model=gcn,gat pool.devices=1,4
"""

import inspect
from dataclasses import dataclass
from typing import Annotated

from nearhop.cli import experiment, run_folder
from nearhop.cli.job import Job
from nearhop.cli.provenance import provenance
from nearhop.cli.typed import number, one_of, unparse


@dataclass(frozen=True)
class ProfileConfig:
    mode: Annotated[str, one_of("training", "inference")]
    seconds: Annotated[float, number("a number of seconds, 0 or more", lambda value: value >= 0)]


@dataclass(frozen=True, kw_only=True)
class Config(experiment.Config):
    profile: ProfileConfig


def run(config: Config, job: Job) -> float:
    """Profile, and return the seconds of an unprofiled step, which a sweeper can minimise."""
    with run_folder.claimed(job.folder):
        experiment.start_jax(config, job)
        from nearhop import profiling
        from nearhop.training.ways import get_ready

        made, mode = experiment.assemble(config, job), config.profile.mode
        run_folder.save_settings(job.folder, unparse(made.config), provenance(job))
        print(*made.introduction(), sep="\n", flush=True)
        # The other keywords of `fit` steer its loop, which does not run.
        wanted = inspect.signature(get_ready).parameters
        options = {key: value for key, value in made.keywords.items() if key in wanted}
        found = profiling.profile(
            made.model, made.graph, mode=mode, seconds=config.profile.seconds, **options
        )
        name, data = type(made.model).__name__, made.config.data
        source = data.name if data.path is None else job.path(data.path).name
        title = f"{name} on {source}, {mode} on {found.device}"
        profiling.save(found, job.folder, title, mode=mode, model=name, data=source, **made.sizes)
    inside = job.folder.is_relative_to(job.working_folder)
    folder = job.folder.relative_to(job.working_folder) if inside else job.folder
    print("", profiling.table(found), f"saved in {folder}", sep="\n", flush=True)
    return found.unprofiled_seconds

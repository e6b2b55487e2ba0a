"""Show where the time of a run goes, and save a table, plots and a trace in a new folder.

It takes the keys of `nearhop train` too, and profiles the programs that they would run.

examples:
  nearhop profile                                an epoch on a generated graph
  nearhop profile experiment=hgb-acm-han profile.mode=inference
  nearhop profile data.path=graph.npz model=sage sampler=neighbor
  nearhop profile -m model=gcn,gat pool.devices=1,4
"""

from dataclasses import dataclass
from typing import Annotated

from nearhop.cli import experiment, run_folder
from nearhop.cli.job import Job
from nearhop.cli.typed import number, one_of, unparse
from nearhop.errors import NearhopError


@dataclass(frozen=True)
class ProfileConfig:
    mode: Annotated[str, one_of("training", "inference")]
    seconds: Annotated[float, number("a number of seconds, 0 or more", lambda value: value >= 0)]


@dataclass(frozen=True, kw_only=True)
class Config(experiment.Config):
    profile: ProfileConfig


def run(config: Config, job: Job) -> float:
    """Profile, and return the seconds of an unprofiled step, which a sweeper can minimise."""
    if any(job.folder.iterdir()):
        raise NearhopError(
            f"{job.folder} is not empty; choose another hydra.run.dir (hydra.sweep.dir with -m)"
        )
    if config.pool.coordinator or config.pool.cluster:
        raise NearhopError(
            "a profile is of one process; leave out pool.coordinator and pool.cluster"
        )
    with run_folder.claimed(job):
        experiment.start_jax(config, job)
        from nearhop import profiling
        from nearhop.data.fingerprint import fingerprint

        made, mode = experiment.assemble(config, job), config.profile.mode
        run_folder.save_settings(job.folder, unparse(made.config), fingerprint(made.graph))
        print(*made.introduction(), sep="\n", flush=True)
        options = {k: v for k, v in made.keywords.items() if k not in experiment.SCHEDULE}
        found = profiling.profile(
            made.model, made.graph, mode=mode, seconds=config.profile.seconds, **options
        )
        name, data = type(made.model).__name__, made.config.data
        source = data.name if data.path is None else job.path(data.path).name
        title = f"{name} on {source}, {mode} on {found.device}"
        profiling.save(
            found, job.folder, title, mode=mode, model=name, data=source, graph=made.sizes
        )
    print("", profiling.table(found), f"saved in {job.shown(job.folder)}", sep="\n", flush=True)
    return found.unprofiled_seconds

"""The runs under some folders, finished or not."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearhop.cli import run_folder
from nearhop.cli.job import Job
from nearhop.cli.settings import flattened
from nearhop.errors import NearhopError


@dataclass(frozen=True)
class Run:
    """One run's folder.

    Attributes:
        config: By dotted key. It is empty if the run failed before it had read its data.
        result: The contents of result.json, or empty if the run has a `failure`.
    """

    folder: Path
    overrides: tuple[str, ...]
    config: dict[str, Any]
    result: dict[str, Any]
    failure: str | None = None


def read_runs(folders: Iterable[str], job: Job) -> list[Run]:
    """Each run once, in the order given. Nothing that a config names is imported."""
    found: dict[Path, Path] = {}
    for typed in folders:
        if not job.path(typed).is_dir():
            raise NearhopError(
                f"there is no folder {typed}; give the one that a sweep was saved in"
            )
        runs = run_folder.find_runs(job.path(typed))
        if not runs:
            raise NearhopError(f"{typed} holds no run of `nearhop train`; give a sweep's folder")
        found |= {run.resolve(): run for run in runs}
    return [_read(folder, job.shown(folder)) for folder in found.values()]


def _read(folder: Path, shown: Path) -> Run:
    overrides, config, result = (), {}, {}
    try:
        overrides = tuple((run_folder.read_environment(folder) or {}).get("overrides", ()))
        config = flattened(run_folder.read_config(folder) or {})
        if not run_folder.is_finished(folder):
            failure = run_folder.read_error(folder) or "stopped, or still running"
        elif not config:
            failure = "config.yaml is missing"
        else:
            result, failure = run_folder.read_result(folder), None
    except NearhopError as error:
        failure = str(error)
    return Run(shown, overrides, config, result, failure)

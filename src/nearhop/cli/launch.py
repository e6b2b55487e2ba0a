"""Run a command under Hydra, once or as a sweep."""

import argparse
import math
import os
import platform
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from nearhop.cli import run_folder
from nearhop.cli.hydra_errors import explained
from nearhop.cli.job import Job
from nearhop.cli.new_folders import remove_unused_folders
from nearhop.cli.process import keep_freed_memory, reset_peak_memory
from nearhop.cli.resuming import resumed_arguments
from nearhop.cli.search import search_for_the_highest
from nearhop.cli.sharing import COMPILED, GRAPH
from nearhop.cli.sweep_outcome import sweep_outcome
from nearhop.cli.typed import parse
from nearhop.errors import NearhopError


def launch(name: str, command: ModuleType, arguments: list[str]) -> None:
    """Compose conf/NAME.yaml with `arguments`, and call `command.run` for each config.

    A sweep goes on past a failed run, and raises `NearhopError` at its end.
    """
    trains = getattr(command, "RESUMES", False)
    resumed = resumed_arguments(arguments) if trains else None
    arguments = resumed or arguments
    failures: list[str] = []
    launcher = platform.node(), os.getpid()

    def task(composed: DictConfig) -> Any:
        job = _job(arguments, resume=bool(resumed))
        in_worker = (platform.node(), os.getpid()) != launcher
        label = f"run {HydraConfig.get().job.num} ({' '.join(job.overrides)})" if job.sweep else ""
        try:
            if job.sweep:
                print(f"\n{label}", flush=True)
                reset_peak_memory()
            return _run(command, composed, job, in_worker)
        except BrokenPipeError as error:
            raise _ClosedPipe from error
        except Exception as error:
            # Raised from here, it would end a search, and come with a second line of Hydra's.
            failures.append(_describe(error, label))
            recorded = job.sweep and run_folder.record_failure(job, error)
            if in_worker and not recorded:
                raise NearhopError(failures[-1]) from None
            return -math.inf  # The worst score, since Optuna stops at a NaN.
        finally:
            if job.sweep:
                with suppress(OSError):
                    job.folder.rmdir()

    search_for_the_highest()
    try:
        with (
            _hydra_process(arguments),
            explained(command.Config),
            sweep_outcome(bool(resumed), trains) as sweep,
        ):
            hydra.main("pkg://nearhop.conf", name, version_base="1.3")(task)()
    except _ClosedPipe as error:
        raise BrokenPipeError from error
    finally:
        COMPILED.clear()
        GRAPH.clear()
        remove_unused_folders()
    failures = failures or sweep.failures
    if len(failures) > 1:
        raise NearhopError(f"{len(failures)} runs failed. The first was {failures[0]}")
    if failures:
        raise NearhopError(failures[0])


def _job(arguments: list[str], resume: bool) -> Job:
    settings = HydraConfig.get()
    overrides: Any = OmegaConf.to_container(settings.overrides.task, resolve=False)
    job = Job(
        folder=Path(settings.runtime.output_dir),
        working_folder=Path(settings.runtime.cwd),
        overrides=tuple(overrides),
        arguments=tuple(arguments),
        resume=resume,
    )
    if settings.mode != RunMode.MULTIRUN:
        return job
    listed = [f"{key}={value}" for key, value in (settings.sweeper.get("params") or {}).items()]
    return replace(job, swept=(*listed, *arguments), sweep=job.path(settings.sweep.dir))


class _ClosedPipe(BaseException):
    """Ends a whole sweep, which no `Exception` does."""


def _run(command: ModuleType, composed: DictConfig, job: Job, in_worker: bool) -> Any:
    _check_none_hidden(HydraConfig.get())
    with explained(command.Config):
        values = OmegaConf.to_container(composed, resolve=True)
    # Last, so that a file of the user's never hides an installed package.
    if str(job.working_folder) not in sys.path:
        sys.path.append(str(job.working_folder))
    config: Any = parse(command.Config, values)
    if in_worker:
        from nearhop.cli.accelerators import take_gpus

        keep_freed_memory()
        if line := take_gpus(getattr(getattr(config, "pool", None), "devices", 1)):
            print(line, flush=True)
    return command.run(config, job)


def _check_none_hidden(settings: HydraConf) -> None:
    """Hydra looks in --config-dir last, so it would silently use our file of the same name."""
    ours = files("nearhop.conf")
    chosen = [f"{group}/{name}" for group, name in settings.runtime.choices.items()]
    folders = [s.path for s in settings.runtime.config_sources if s.provider == "command-line"]
    for folder, name in product(folders, [settings.job.config_name, *chosen]):
        own, packaged = Path(folder, f"{name}.yaml"), ours / f"{name}.yaml"
        if own.is_file() and packaged.is_file() and own.read_bytes() != packaged.read_bytes():
            raise NearhopError(
                f"{own} is hidden by the built-in file of that name; rename it, or put your "
                "files first with --config-path in place of --config-dir"
            )


def _describe(error: Exception, label: str) -> str:
    """The line for a failed run. What is not a mistake in the input also shows its traceback."""
    line = str(error)
    if not isinstance(error, NearhopError):
        traceback.print_exception(error)
        line = f"stopped by the {type(error).__name__} above"
    if not label:
        return line
    print("failed:", line, flush=True)
    return f"{label}: {line}"


@contextmanager
def _hydra_process(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints its errors instead of raising them unless told not to."""
    argv, sys.argv = sys.argv, [sys.argv[0], *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # One of Hydra 1.3's help texts is not a string, which argparse's own check refuses.
    parser: Any = argparse.ArgumentParser
    check_help, parser._check_help = parser._check_help, lambda *_: None
    try:
        yield
    finally:
        sys.argv, parser._check_help = argv, check_help

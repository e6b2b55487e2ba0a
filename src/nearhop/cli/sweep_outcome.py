"""How a sweep ended, as told by its folder, since its runs may have been in other processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from nearhop.cli import run_folder


@dataclass
class Outcome:
    """The sweep's folder, the runs that were there before, and a line for each run that failed."""

    folder: Path | None = None
    earlier: set[Path] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)


# Hydra builds the callback from the config, so its findings can only be handed over here.
_watching: list[Outcome] = []


class SweepStart(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        # Hydra meets the same faults next and raises them, whereas here it would print a warning.
        with suppress(Exception):
            folder = Path(str(config.hydra.sweep.dir)).absolute()
            _watching[-1].folder = folder
            _watching[-1].earlier = set(run_folder.find_runs(folder))


@contextmanager
def sweep_outcome(resumed: bool, trains: bool) -> Iterator[Outcome]:
    """Watch Hydra. A sweep in which no run got as far as training is taken back, like a mistake."""
    _watching.append(outcome := Outcome())
    try:
        yield outcome
    except ValueError as error:
        if "No trials are completed" not in str(error):  # Optuna's, when it looks for the best
            raise
        outcome.failures.append("no trial gave a validation metric; give the graph a val_mask")
    finally:
        _watching.pop()
    if outcome.folder is None:
        return
    runs = run_folder.find_runs(outcome.folder)
    ours = [run for run in runs if resumed or run not in outcome.earlier]
    failed = {run: cause for run in ours if (cause := run_folder.read_error(run))}
    outcome.failures = [_line(*failure) for failure in failed.items()] or outcome.failures
    if any(map(run_folder.has_begun, ours)):
        _show_best(outcome.folder / "optimization_results.yaml")
        if trains:
            finished = sum(map(run_folder.is_finished, ours))
            folder = os.path.relpath(outcome.folder)
            print(f"\n{finished} of {len(ours)} runs finished; see `nearhop report run={folder}`")
    elif not outcome.earlier:
        for run in failed:
            run_folder.discard(run)
            with suppress(OSError):
                run.rmdir()


def _line(run: Path, error: str) -> str:
    overrides = (run_folder.read_environment(run) or {}).get("overrides", ())
    return f"run {run.name} ({' '.join(overrides)}): {error}"


def _show_best(file: Path) -> None:
    """The Optuna sweeper only logs its answer, and the command shows no log."""
    if file.is_file():
        found = yaml.safe_load(file.read_text("utf-8"))
        best = " ".join(f"{key}={value}" for key, value in found["best_params"].items())
        print(f"\nbest validation metric: {found['best_value']:.4f}, with {best}", flush=True)

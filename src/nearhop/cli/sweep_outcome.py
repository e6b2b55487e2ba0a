"""How a sweep ended, as told by its folder, since its runs may have been in other processes."""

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
def sweep_outcome() -> Iterator[Outcome]:
    """Watch Hydra. A sweep in which no run got as far as training is taken back, like a mistake."""
    _watching.append(outcome := Outcome())
    try:
        yield outcome
    except ValueError:
        # Optuna has no best trial to report when all have failed.
        if not _failed(outcome):
            raise
    finally:
        _watching.pop()
    if outcome.folder is None:
        return
    failed = _failed(outcome)
    outcome.failures = list(failed.values())
    runs = run_folder.find_runs(outcome.folder)
    if not outcome.earlier and not any((run / "config.yaml").exists() for run in runs):
        for run in failed:
            run_folder.discard(run)
            with suppress(OSError):
                run.rmdir()
    _show_best(outcome.folder / "optimization_results.yaml")


def _failed(outcome: Outcome) -> dict[Path, str]:
    failed = {}
    for run in run_folder.find_runs(outcome.folder) if outcome.folder else ():
        if error := run_folder.read_error(run):
            overrides = (run_folder.read_environment(run) or {}).get("overrides", ())
            failed[run] = f"run {run.name} ({' '.join(overrides)}): {error}"
    return failed


def _show_best(file: Path) -> None:
    """The Optuna sweeper only logs its answer, and the command shows no log."""
    if file.is_file():
        found = yaml.safe_load(file.read_text("utf-8"))
        best = " ".join(f"{key}={value}" for key, value in found["best_params"].items())
        print(f"\nbest validation metric: {found['best_value']:.4f}, with {best}", flush=True)

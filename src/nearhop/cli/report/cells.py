"""Sort runs into models by data sets, and choose each cell's setting on validation data."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from nearhop.cli.report.runs import Run
from nearhop.cli.settings import COST_ONLY, is_under

_SEEDS = ("seed", "data.split_seed")
_OF_THE_PROBLEM = ("data", "task.name", "task.kind", "task.metric", "task.val", "task.test")
_NOT_OF_THE_PROBLEM = (*_SEEDS, "data.root", "data.normalize")
_NO_SETTING = (*COST_ONLY, *_SEEDS, "data.root")

Keys = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seeds: one finished run for each, and those that failed.

    Attributes:
        label: The keys in which it differs from the other settings of its cell.
    """

    label: str
    runs: list[Run]
    failed: int

    def mean(self, field: str) -> float | None:
        values = self._values(field)
        return statistics.fmean(values) if values else None

    def deviation(self, field: str) -> float | None:
        """The sample standard deviation, which one seed does not have."""
        values = self._values(field)
        return statistics.stdev(values) if len(values) > 1 else None

    def _values(self, field: str) -> list[float]:
        return [value for run in self.runs if (value := run.result.get(field)) is not None]


@dataclass(frozen=True)
class Cell:
    """One model on one data set. `chosen` is None if no setting finished or can be preferred."""

    model: str
    data: str
    settings: list[Setting]
    chosen: Setting | None


@dataclass(frozen=True)
class Report:
    """`metrics` has each data set's, and `notes` a sentence for whatever is not in a cell."""

    models: list[str]
    metrics: dict[str, str]
    cells: dict[tuple[str, str], Cell]
    failed: list[Run]
    notes: list[str]


def make_report(runs: Sequence[Run], rows: Sequence[str] = ()) -> Report:
    """A row for each model and each value of the keys `rows`, and a column for each problem."""
    placed = [run for run in runs if run.config]
    models = _named(placed, _model_name, lambda key: key == "model._target_" or key in rows)
    problems = _named(placed, _data_name, _is_of_the_problem)
    notes: list[str] = []
    cells = {}
    for place, members in _grouped(
        placed, lambda r: (models[r.folder], problems[r.folder])
    ).items():
        settings = _settings(members, notes)
        cells[place] = Cell(place[0], place[1], settings, _choose(settings, place, notes))
    metrics = {}
    for name, members in _grouped(placed, lambda run: problems[run.folder]).items():
        finished = [run for run in members if not run.failure]
        metrics[name] = " or ".join(dict.fromkeys(run.result["metric"] for run in finished))
        notes += _differing_data(name, finished)
    failed = [run for run in runs if run.failure]
    return Report(list(dict.fromkeys(models.values())), metrics, cells, failed, notes)


def _settings(runs: list[Run], notes: list[str]) -> list[Setting]:
    keys = {run.folder: _select(run, lambda key: not is_under(key, _NO_SETTING)) for run in runs}
    labels = _differences(keys)
    settings = []
    for label, members in _grouped(runs, lambda run: labels[run.folder]).items():
        finished, failed = list[Run](), 0
        for same in _grouped(members, lambda run: tuple(map(run.config.get, _SEEDS))).values():
            done = [run for run in same if not run.failure]
            finished, failed = finished + done[:1], failed + (not done)
            notes += [f"Left out {run.folder}, which repeats {done[0].folder}." for run in done[1:]]
        settings.append(Setting(label, finished, failed))
    return settings


def _choose(settings: list[Setting], place: tuple[str, str], notes: list[str]) -> Setting | None:
    finished = [setting for setting in settings if setting.runs]
    means = [(setting.mean("val_metric"), setting) for setting in finished]
    if validated := [(mean, setting) for mean, setting in means if mean is not None]:
        return max(validated, key=lambda pair: pair[0])[1]
    if len(finished) > 1:
        notes.append("No setting of {} on {} has a validation metric to choose by.".format(*place))
    return finished[0] if len(finished) == 1 else None


def _differing_data(name: str, runs: list[Run]) -> list[str]:
    """Runs that were given the same data keys should have seen the same data."""
    known = [run for run in runs if "data_fingerprint" in run.result]
    reading = ("data.normalize", "data.split_seed")
    for first, *others in _grouped(known, lambda r: tuple(map(r.config.get, reading))).values():
        for run in others:
            if run.result["data_fingerprint"] != first.result["data_fingerprint"]:
                return [f"The fingerprint of {name} differs in {first.folder} and {run.folder}."]
    return []


def _is_of_the_problem(key: str) -> bool:
    return is_under(key, _OF_THE_PROBLEM) and key not in _NOT_OF_THE_PROBLEM


def _model_name(run: Run) -> str:
    return str(run.config.get("model._target_")).rpartition(".")[2]


def _data_name(run: Run) -> str:
    path = run.config.get("data.path")
    return PurePath(path).name if path else str(run.config.get("data.name"))


def _named(
    runs: list[Run], name: Callable[[Run], str], counts: Callable[[str], bool]
) -> dict[Any, str]:
    """Each run's short name, with whichever keys that count tell it from others of that name."""
    names: dict[Any, str] = {}
    for short, members in _grouped(runs, name).items():
        labels = _differences({run.folder: _select(run, counts) for run in members})
        names |= {folder: f"{short} {label}".rstrip() for folder, label in labels.items()}
    return names


def _select(run: Run, wanted: Callable[[str], bool]) -> Keys:
    return {key: value for key, value in run.config.items() if wanted(key)}


def _differences(configs: dict[Any, Keys]) -> dict[Any, str]:
    """For each config, its `KEY=VALUE` words that are not the same in all."""
    first = next(iter(configs.values()))
    every = dict.fromkeys(key for keys in configs.values() for key in keys)
    varied = [k for k in every if any(keys.get(k) != first.get(k) for keys in configs.values())]
    return {
        name: " ".join(f"{key}={keys[key]}" for key in varied if keys.get(key) is not None)
        for name, keys in configs.items()
    }


def _grouped(runs: Iterable[Run], key: Callable[[Run], Any]) -> dict[Any, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups

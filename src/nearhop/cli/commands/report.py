"""Turn one or several sweeps into a table of models by data sets, and learning curves.

examples:
  nearhop report run=outputs/SWEEP
  nearhop report 'run=[outputs/ONE,outputs/TWO]' out=paper
  nearhop report run=outputs/SWEEP 'rows=[model.layers]'    a row for each model and depth
"""

from dataclasses import dataclass
from typing import Annotated, Any

from nearhop.cli.job import Job
from nearhop.cli.report import tables
from nearhop.cli.report.cells import make_report
from nearhop.cli.report.runs import Run, read_runs
from nearhop.cli.suggestions import unknown_key
from nearhop.cli.typed import TEXT, Flag, Rule, whole
from nearhop.errors import NearhopError


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


_FOLDERS = Rule(
    "a folder, or a list such as [one,two] (quote a number)",
    lambda value: value != [] and all(map(TEXT.holds, _listed(value))),
)
_KEYS = Rule(
    "a list of keys, such as [model.layers]", lambda value: all(map(TEXT.holds, _listed(value)))
)


@dataclass(frozen=True)
class Config:
    run: Annotated[str | list[str], _FOLDERS]
    out: Annotated[str | None, TEXT.or_null()]
    rows: Annotated[str | list[str], _KEYS]
    digits: Annotated[int, whole(0, bits=3)]
    plots: Flag


def run(config: Config, job: Job) -> None:
    from nearhop.data.atomic import atomic_file

    folders, rows = _listed(config.run), _listed(config.rows)
    runs = read_runs(folders, job)
    report = make_report(runs, _keys(runs, rows))
    print(tables.terminal(report, config.digits), end="", flush=True)
    texts = {
        "report.md": tables.markdown(report, config.digits),
        "report.tex": tables.latex(report, config.digits),
        "report.csv": tables.cells_csv(report),
        "report-settings.csv": tables.settings_csv(report),
        "report-failures.csv": tables.failures_csv(report),
    }
    files = {name: text.encode() for name, text in texts.items()}
    if config.plots:
        from nearhop.cli.report.curves import curves

        drawn = curves(report, ("png", "pdf"))
        files |= {f"report-curves.{suffix}": contents for suffix, contents in drawn.items()}
    out = job.path(config.out or folders[0])
    for name, contents in files.items():
        with atomic_file(out / name) as path:
            path.write_bytes(contents)
    print(f"saved in {job.shown(out)}", flush=True)


def _keys(runs: list[Run], rows: list[str]) -> list[str]:
    """The config keys that `rows` names. As in a sweep, `cache` stands for `cache.name`."""
    known = sorted({key for run in runs for key in run.config})
    if not known:
        first = runs[0]
        raise NearhopError(
            f"none of the {len(runs)} runs has begun to train, so there is no table yet; the first "
            f"is {first.folder}: {first.failure}"
        )
    rows = [f"{key}.name" if f"{key}.name" in known else key for key in rows]
    for key in rows:
        if key not in known:
            raise NearhopError(f"in rows, {unknown_key(key, known)}")
    return rows

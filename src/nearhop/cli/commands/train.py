"""Train a model on a graph, and save the run in a new folder under outputs/.

examples:
  nearhop train                                  a generated graph, with no download
  nearhop train experiment=cora-gcn              a published recipe
  nearhop train data.path=graph.npz model=sage model.hidden=128
  nearhop train resume=outputs/RUN               go on with a stopped run or sweep
  nearhop train -m model=gcn,gat seed=0,1,2      a sweep of six runs
  nearhop train -m model._target_=my_module.MyModel +model.alpha=0.1,0.2
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nearhop.cli import hosts, process, run_folder
from nearhop.cli.events import event_log
from nearhop.cli.experiment import SCHEDULE, Config, Experiment, assemble, start_jax
from nearhop.cli.graphs import save_reading
from nearhop.cli.job import Job
from nearhop.cli.progress import epoch_display
from nearhop.cli.resuming import check_resumable
from nearhop.cli.sharing import COMPILED
from nearhop.cli.typed import unparse

if TYPE_CHECKING:
    from nearhop.training.fit import Result
    from nearhop.training.loop import Epoch
    from nearhop.training.ways import Ready

RESUMES = True


def run(config: Config, job: Job) -> float | None:
    """Train, and return the validation metric, which a sweeper can maximise."""
    started, seedless = time.perf_counter(), replace(config, seed=0)
    COMPILED.keep_only(job, seedless)
    with (
        hosts.joined(config.pool, job) as first,
        run_folder.claimed(job) if first else nullcontext(),
        _saying_how_to_resume(job),
    ):
        start_jax(config, job)
        from nearhop.data.fingerprint import fingerprint

        with process.giving_back_memory():
            experiment = assemble(config, job)
        settings, data = unparse(experiment.config), fingerprint(experiment.graph)
        work_remains = not job.resume or check_resumable(job.folder, settings, data)
        hosts.check_same(experiment.config, experiment.graph)
        if not work_remains:
            result = run_folder.read_result(job.folder)
            print("This run has already finished.", *_summary(result, job), sep="\n", flush=True)
            return result["val_metric"]
        if first:
            run_folder.save_settings(job.folder, settings, data)
            save_reading(job.folder, experiment.graph)
        print(*experiment.introduction(), sep="\n", flush=True)

        fitted, history = _fit(experiment, job, seedless, data, started, writes=first)
        result = _result(experiment, fitted, history, data, started)
        if first:
            run_folder.save_outcome(job.folder, settings, fitted.variables, result)
        print(*fitted.notes, *_summary(result, job), sep="\n", flush=True)
    return fitted.val_metric


def _fit(
    experiment: Experiment, job: Job, key: Config, data: str, started: float, writes: bool
) -> tuple["Result", list["Epoch"]]:
    from nearhop.training.checkpoints import Checkpoints
    from nearhop.training.fit import fit_ready

    config, history = experiment.config, list["Epoch"]()
    folder = job.folder / run_folder.CHECKPOINTS
    checkpoints = Checkpoints(folder, config.checkpoint.seconds, job.resume, data)
    with ExitStack() as stack:
        show = stack.enter_context(epoch_display(config.train.epochs))
        with process.giving_back_memory():
            ready = _ready(experiment, job, key)
        log = stack.enter_context(event_log(job.folder)) if writes else lambda *_: None
        metric = ready.setup.task.metric

        def on_epoch(epoch: "Epoch") -> None:
            if history and history[-1].restored and not epoch.restored:
                print(f"resumed after epoch {len(history)}", flush=True)
            history.append(epoch)
            scalars = {"train/loss": epoch.loss, "train/epoch_seconds": epoch.seconds}
            log(epoch.epoch, scalars | {f"validation/{metric}": epoch.val_metric})
            show(epoch)

        schedule = {name: experiment.keywords[name] for name in SCHEDULE}
        fitted = fit_ready(ready, started, **schedule, checkpoints=checkpoints, on_epoch=on_epoch)
        log(fitted.best_epoch, {f"test/{metric}": fitted.test_metric})
    return fitted, history


def _ready(experiment: Experiment, job: Job, key: Config) -> "Ready":
    """Compile, unless the sweep's last run differed only in its seed and can start again."""
    from nearhop.training.ways import get_ready

    keywords = {name: v for name, v in experiment.keywords.items() if name not in SCHEDULE}
    ready = COMPILED.get(
        job, key, partial(get_ready, experiment.model, experiment.graph, **keywords)
    )
    if job.sweep is None or ready.trainer.restart is None:
        COMPILED.clear()
        return ready
    return replace(ready, state=ready.trainer.restart(experiment.config.seed))


@contextmanager
def _saying_how_to_resume(job: Job) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"to go on: nearhop train resume={job.shown(job.sweep or job.folder)}", flush=True)
        raise


def _result(
    experiment: Experiment, fitted: "Result", history: list["Epoch"], data: str, started: float
) -> dict[str, Any]:
    return {
        "metric": fitted.metric,
        "val_metric": fitted.val_metric,
        "test_metric": fitted.test_metric,
        **fitted.other_metrics,
        "best_epoch": fitted.best_epoch,
        **experiment.sizes,
        **experiment.record,
        "data_fingerprint": data,
        "parameters": fitted.parameters,
        "kernel": fitted.kernel,
        "device": fitted.device,
        "prune": fitted.prune,
        "kept": fitted.kept,
        "epoch_seconds": fitted.epoch_seconds,
        "setup_seconds": fitted.setup_seconds,
        "total_seconds": time.perf_counter() - started,
        "peak_rss_mb": process.peak_memory_mb(),
        **fitted.measured,
        "restored_epochs": sum(epoch.restored for epoch in history),
        "notes": [*experiment.notes, *fitted.notes],
        "losses": [float(value) for value in fitted.losses],
        "val_metrics": [epoch.val_metric for epoch in history],
    }


def _summary(result: dict[str, Any], job: Job) -> list[str]:
    scores = {"validation": result["val_metric"], "test": result["test_metric"]}
    shown = ("test_metric", f"test_{result['metric']}")
    others = (key for key in result if key.startswith("test_") and key not in shown)
    scores |= {key.replace("_", " ", 1): result[key] for key in others}
    measured = ", ".join(f"{part} {v:.4f}" for part, v in scores.items() if v is not None)
    epoch, total, peak = (result[key] for key in ("epoch_seconds", "total_seconds", "peak_rss_mb"))
    kept = "; ".join(
        f"{part} " + ", ".join(f"{layer['nodes']:.1%}/{layer['edges']:.1%}" for layer in layers)
        for part, layers in result.get("kept", {}).items()
    )
    return [
        *([f"pruning: {result['prune']}; nodes/edges kept by layer: {kept}"] if kept else []),
        f"{result['metric']} at epoch {result['best_epoch']} of {len(result['losses'])}: "
        + (measured or "not measured"),
        f"{result['parameters']:,} parameters, {result['kernel']} kernels on {result['device']}",
        f"{1000 * epoch:,.1f} ms an epoch, {total:,.1f} s in all"
        + ("" if peak is None else f", {peak:,.0f} MB at the peak"),
        f"saved in {job.shown(job.folder)}",
    ]

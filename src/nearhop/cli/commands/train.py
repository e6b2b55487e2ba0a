"""Train a model on a graph, and save the run in a new folder under outputs/.

examples:
  nearhop train                                  a generated graph, with no download
  nearhop train experiment=cora-gcn              a published recipe
  nearhop train data.path=graph.npz model=sage model.hidden=128
  nearhop train -m model=gcn,gat seed=0,1,2      a sweep of six runs
  nearhop train -m model._target_=my_module.MyModel +model.alpha=0.1,0.2
"""

import time
from typing import Any

from nearhop.cli import process, run_folder
from nearhop.cli.experiment import Config, assemble, start_jax
from nearhop.cli.job import Job
from nearhop.cli.progress import epoch_display
from nearhop.cli.provenance import provenance
from nearhop.cli.typed import unparse


def run(config: Config, job: Job) -> float | None:
    """Train, and return the validation metric, which a sweeper can maximise."""
    started = time.perf_counter()
    with run_folder.claimed(job.folder):
        start_jax(config, job)
        from nearhop.training.fit import fit

        experiment = assemble(config, job)
        run_folder.save_settings(job.folder, unparse(experiment.config), provenance(job))
        print(*experiment.introduction(), sep="\n", flush=True)

        before_fit = time.perf_counter() - started
        with epoch_display(config.train.epochs) as on_epoch:
            fitted = fit(
                experiment.model, experiment.graph, on_epoch=on_epoch, **experiment.keywords
            )
        result = {
            "metric": fitted.metric,
            "val_metric": fitted.val_metric,
            "test_metric": fitted.test_metric,
            "best_epoch": fitted.best_epoch,
            **experiment.sizes,
            "parameters": fitted.parameters,
            "kernel": fitted.kernel,
            "device": fitted.device,
            "prune": fitted.prune,
            "kept": fitted.kept,
            "epoch_seconds": fitted.epoch_seconds,
            "setup_seconds": before_fit + fitted.setup_seconds,
            "total_seconds": time.perf_counter() - started,
            "peak_rss_mb": process.peak_memory_mb(),
            **getattr(fitted, "measured", {}),
            "notes": [*experiment.notes, *fitted.notes],
            "losses": [float(value) for value in fitted.losses],
        }
        run_folder.save_outcome(job.folder, fitted.variables, result)
    print(*fitted.notes, *_summary(result, job), sep="\n", flush=True)
    return fitted.val_metric


def _summary(result: dict[str, Any], job: Job) -> list[str]:
    scores = {"validation": result["val_metric"], "test": result["test_metric"]}
    measured = ", ".join(f"{part} {v:.4f}" for part, v in scores.items() if v is not None)
    epoch, total, peak = (result[key] for key in ("epoch_seconds", "total_seconds", "peak_rss_mb"))
    inside = job.folder.is_relative_to(job.working_folder)
    kept = "; ".join(
        f"{part} " + ", ".join(f"{layer['nodes']:.1%}/{layer['edges']:.1%}" for layer in layers)
        for part, layers in result["kept"].items()
    )
    return [
        f"pruning: {result['prune']}; nodes/edges kept by layer: {kept}",
        f"{result['metric']} at epoch {result['best_epoch']} of {len(result['losses'])}: "
        + (measured or "not measured"),
        f"{result['parameters']:,} parameters, {result['kernel']} kernels on {result['device']}",
        f"{1000 * epoch:,.1f} ms an epoch, {total:,.1f} s in all"
        + ("" if peak is None else f", {peak:,.0f} MB at the peak"),
        f"saved in {job.folder.relative_to(job.working_folder) if inside else job.folder}",
    ]

"""`precision=bfloat16` against float32: the epoch, and the accuracy over several seeds."""

import statistics
from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import Case, overrides
from nearhop.kernels.dense import PRECISIONS

# For each case, its epochs and its seeds.
CASES = {
    Case("cora", "gcn", 2, 64): (200, 5),
    Case("pubmed", "gat", 2, 64): (200, 5),
    Case("10k-80pct", "sage", 3, 256): (30, 3),
}


def _sweep(launcher: Launcher, case: Case, precision: str) -> dict:
    epochs, seeds = (3, 2) if launcher.tiny else CASES[case]
    words = overrides(launcher, case, epochs, precision=precision, seed=f"range({seeds})")
    runs = launcher.train("-m", *words)
    scores = [run["test_metric"] for run in runs]
    seconds = statistics.median(run["epoch_seconds"] for run in runs)
    return {"seconds": seconds, "mean": statistics.mean(scores), "scores": scores}


def tables(launcher: Launcher) -> list[Table]:
    rows = [
        Row(case.label, {name: partial(_sweep, launcher, case, name) for name in PRECISIONS})
        for case in CASES
    ]
    columns = [
        *map(Value, PRECISIONS),
        Ratio("speed-up", ["float32"], ours="bfloat16"),
        *(Value(name, "mean", "%", f"{name} accuracy") for name in PRECISIONS),
    ]
    caption = "The test accuracy is at the best validation epoch, as the mean over the seeds."
    return [Table("bfloat16 against float32", caption, rows, columns)]

"""A whole short run, from starting Python to its exit, against the same recipe in PyG."""

import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.launcher import FAILED, Launcher, NoResultError, scratch_folder
from bench.table import Ratio, Row, Table, Value
from nearhop.data.loading import locate
from nearhop.errors import NearhopError

COLD, WARM = "nearhop cold", "nearhop warm"


def _repeat(run: Callable[[Path], dict], repeats: int) -> dict:
    """The median of some runs that share a folder, after one that fills it and the page cache."""
    with scratch_folder() as folder:
        results = [run(folder) for _ in range(1 + repeats)][1:]
    seconds = [result["process_seconds"] for result in results]
    kept = {key: value for key, value in results[0].items() if key in ("test_metric", "versions")}
    return kept | {"seconds": statistics.median(seconds), "last_seconds": seconds}


def tables(launcher: Launcher) -> list[Table]:
    epochs, repeats = (3, 1) if launcher.tiny else (200, 3)

    def warm(seeds: int, cache: Path) -> dict:
        recipe = ["experiment=cora-gcn", f"train.epochs={epochs}"]
        recipe += ["-m", f"seed=range({seeds})"] * (seeds > 1)
        runs = launcher.train(*recipe, cache=cache, NUMBA_CACHE_DIR=cache / "numba")
        return runs[0] | {"test_metric": statistics.mean(run["test_metric"] for run in runs)}

    def cold(seeds: int, _: Path) -> dict:
        with scratch_folder() as empty:
            return warm(seeds, empty)

    def pyg(seeds: int, root: Path) -> dict:
        try:
            raw = locate("cora", None)
        except NearhopError as error:
            raise NoResultError(FAILED, str(error)) from error
        (root / "Cora/raw").mkdir(parents=True, exist_ok=True)
        for file in raw.glob("ind.*"):
            shutil.copyfile(file, root / "Cora/raw" / file.name)
        target = "bench.drivers.with_pyg:cora_gcn"
        return launcher.call(target, "pyg", root=str(root), epochs=epochs, seeds=seeds)

    runs = {COLD: cold, WARM: warm, "PyG": pyg}
    rows = [
        Row(label, {cell: partial(_repeat, partial(run, seeds), n) for cell, run in runs.items()})
        for label, seeds, n in (("cora-gcn", 1, repeats), ("cora-gcn, ten seeds", 10, 1))
    ]
    columns = [
        *(Value(cell, unit="s") for cell in runs),
        Ratio("cold vs PyG", ["PyG"], ours=COLD),
        Ratio("warm vs PyG", ["PyG"], ours=WARM),
        Value(WARM, "test_metric", "%", "nearhop accuracy"),
        Value("PyG", "test_metric", "%", "PyG accuracy"),
    ]
    caption = (
        f"{epochs} epochs, each evaluated; for one seed, the median of {repeats} processes. Cold "
        "has empty compile caches. PyG reads its processed copy, and nearhop the raw files."
    )
    return [Table("Whole process", caption, rows, columns)]

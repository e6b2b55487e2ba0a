"""A whole run on a large graph, from starting Python to its exit, against the fastest peer."""

from dataclasses import asdict
from functools import partial

from bench.launcher import OUT_OF_MEMORY, Launcher, NoResultError, scratch_folder
from bench.suites.wide import LARGE, peers_of
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import PEERS, Case, overrides

EPOCHS, TRIAL_EPOCHS = 200, 5
FASTEST = "fastest peer"


def _nearhop(launcher: Launcher, case: Case, epochs: int) -> dict:
    words = overrides(launcher, case, epochs)
    with scratch_folder() as empty:
        (result,) = launcher.train(*words, NUMBA_CACHE_DIR=empty)
    del result["losses"]
    return result | {"evaluations": sum(v is not None for v in result.pop("val_metrics"))}


def _peer(launcher: Launcher, case: Case, epochs: int, name: str) -> dict:
    driver, python = PEERS[name]
    target = "bench.drivers.whole_run:train"
    return launcher.call(target, python, driver=driver, epochs=epochs, **asdict(case))


def _trial(launcher: Launcher, case: Case) -> dict[str, float]:
    """Each peer's whole run, as a few epochs foretell it. Only a lack of memory excuses one."""
    times = {}
    for name in peers_of(case):
        try:
            found = _peer(launcher, case, TRIAL_EPOCHS, name)
            rest = (EPOCHS - TRIAL_EPOCHS) * found["evaluated_epoch_seconds"]
            times[name] = found["process_seconds"] + rest
        except NoResultError as error:
            if error.status != OUT_OF_MEMORY:
                raise
    if not times:
        raise NoResultError(OUT_OF_MEMORY, "no peer finished its trial")
    return times


def _fastest_peer(launcher: Launcher, case: Case, epochs: int) -> dict:
    times = _trial(launcher, case)
    name = min(times, key=times.__getitem__)
    return _peer(launcher, case, epochs, name) | {"peer": name, "chosen_from": times}


def tables(launcher: Launcher) -> list[Table]:
    epochs, runs = 3 if launcher.tiny else EPOCHS, {"nearhop": _nearhop, FASTEST: _fastest_peer}
    rows = [
        Row(
            case.label,
            {cell: partial(run, launcher, case, epochs) for cell, run in runs.items()},
            same=["parameters", "evaluations"],
        )
        for case in LARGE
    ]
    columns = [
        *(Value(cell, "process_seconds", "s") for cell in runs),
        Value(FASTEST, "peer", "", "which"),
        Ratio(f"vs {FASTEST}", [FASTEST], field="process_seconds"),
        Value("nearhop", "setup_seconds", "s", "nearhop set-up"),
        Value("nearhop", "test_metric", "%", "nearhop accuracy"),
        Value(FASTEST, "test_metric", "%", "peer accuracy"),
    ]
    caption = (
        f"{epochs} epochs, each evaluated, with imports, loading, set-up and compilation from "
        "empty caches. The accuracy is on the test nodes at the best validation epoch."
    )
    return [Table("Whole process", caption, rows, columns)]

"""`resume=DIR`: the command that made DIR, and what may differ when it is run again."""

import os
from pathlib import Path
from typing import Any

from nearhop.cli import run_folder
from nearhop.cli.settings import COST_ONLY, flattened, is_under
from nearhop.errors import NearhopError

_FREE = (*COST_ONLY, "data.root", "data.path", "data.nodes", "train.epochs", "train.patience")
_MEETING = ("pool.cluster", "pool.coordinator", "pool.processes", "pool.process")


def resumed_arguments(arguments: list[str]) -> list[str] | None:
    """Hydra's arguments for the run or sweep that `resume=` names, with the others laid over."""
    from hydra.core.override_parser.types import Quote, QuotedString

    typed = {_key(word): word for word in arguments}
    if "resume" not in typed:
        return None
    name = typed.pop("resume").partition("=")[2].strip("'\"")
    folder = Path(os.path.abspath(os.path.expanduser(name)))
    saved, is_sweep = _command(folder)
    place = "hydra.sweep.dir" if is_sweep else "hydra.run.dir"
    if "--multirun" in typed and not is_sweep:
        raise NearhopError(f"{name} is one run, and not a sweep; leave out -m")
    words = {_key(word): word for word in saved if _key(word) not in _MEETING} | typed
    words[place] = f"{place}={QuotedString(str(folder), Quote.single).with_quotes()}"
    return sorted(words.values(), key=lambda word: not word.startswith("--"))


def _key(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def _command(folder: Path) -> tuple[list[str], bool]:
    runs = run_folder.find_runs(folder)
    if folder in runs and (own := run_folder.read_environment(folder)):
        if not own.get("sweep"):
            return own.get("arguments", own["overrides"]), False
        flags = [word for word in own["arguments"] if word.startswith("--config")]
        return [*flags, *own["overrides"], "hydra.mode=RUN"], False
    if (folder / "multirun.yaml").is_file():
        for run in runs:
            if (environment := run_folder.read_environment(run) or {}).get("sweep"):
                return environment["arguments"], True
    raise NearhopError(
        f"{folder} has no run to resume; give the folder of a run or a sweep, or, if it was "
        "stopped before it wrote anything, give the first command again"
    )


def check_resumable(folder: Path, config: dict[str, Any], data: str) -> bool:
    """Refuse a `config` or a `data` fingerprint that is not the run's. True if work remains."""
    saved = run_folder.read_config(folder)
    if saved is None:
        return True
    before, now = flattened(saved), flattened({key: config.get(key) for key in saved})
    for key in before | now:
        if before.get(key) != now.get(key) and not is_under(key, _FREE):
            raise NearhopError(
                f"{folder} was trained with {key}={before.get(key)}, not {now.get(key)}; resume "
                "with that value, or start a new run"
            )
    if (run_folder.read_environment(folder) or {}).get("data_fingerprint", data) != data:
        raise NearhopError(
            f"the data has changed since {folder} was trained; resume with the same data, or "
            "start a new run"
        )
    epochs, patience = before["train.epochs"], before["train.patience"]
    schedule = before.get("optimizer.schedule")
    if now["train.epochs"] != epochs and schedule in ("cosine", "linear"):
        raise NearhopError(
            f"the {schedule} schedule of {folder} spans train.epochs={epochs}; resume with that "
            "value, or start a new run"
        )
    if now["train.epochs"] < epochs:
        raise NearhopError(f"{folder} was set to train.epochs={epochs}; resume with that or more")
    changed = (now["train.epochs"], now["train.patience"]) != (epochs, patience)
    return changed or not run_folder.is_finished(folder)

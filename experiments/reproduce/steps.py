"""Running steps one at a time, and the index that says how each of them went."""

import json
import re
import shlex
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.launcher import FAILED, environment
from bench.machine import describe_machine, machine_line
from bench.measure import timed
from bench.sweeps import markdown_table

from nearhop.data.loading import data_root

DONE, PARTLY, SKIPPED = "done", "partly skipped", "skipped"
QUICK = "**The quick form:** smaller sweeps, fewer seeds and epochs, and a few benchmark cells."


@dataclass(frozen=True)
class Step:
    """Commands that write into the folder of the step's name. With none, the step is skipped.

    Attributes:
        skipped: Why it, or a part of it, cannot run.
        note: What it ran on, if that is not what the manual's figures are of.
        files: The pattern of its tables and plots, without their suffix.
    """

    commands: Sequence[Sequence[object]] = ()
    skipped: Sequence[str] = ()
    note: str = ""
    files: str = "*"


def run_steps(steps: Iterable[tuple[str, Step]], out: Path, quick: bool) -> bool:
    """Write `out`/index.md after each step. A failure stops no other step, and returns False."""
    head = ["# Reproduction", QUICK * quick]
    head.append(f"{time.strftime('%Y-%m-%d')}. {machine_line(describe_machine())}")
    (out / "logs").mkdir()
    rows, remarks, failed = [], [], []
    for name, step in steps:
        print(f"{name}: ", end="", flush=True)
        log = out / f"logs/{name}.log"
        (status, reasons), seconds = timed(_run, step, out / name, log)
        reasons = [*filter(None, [step.note]), *reasons]
        print(f"{status} ({seconds:.0f} s)", *reasons, sep="\n    ", flush=True)
        found = sorted((out / name).glob(f"{step.files}.*"))
        files = [file for file in found if file.suffix in (".md", ".png", ".svg")]
        files += [log] * log.exists()
        links = ", ".join(f"[{file.name}]({file.relative_to(out)})" for file in files)
        rows.append({"step": name, "outcome": status, "time (s)": round(seconds), "files": links})
        remarks += [f"- `{name}`: {reason}" for reason in reasons]
        failed += [name] * (status == FAILED)
        parts = [*head, markdown_table(rows), "\n".join(remarks)]
        (out / "index.md").write_text("\n\n".join(filter(None, parts)) + "\n")
    print(f"failed: {', '.join(failed)}\n" * bool(failed) + f"see {out / 'index.md'}")
    return not failed


def _run(step: Step, folder: Path, log: Path) -> tuple[str, list[str]]:
    """The outcome, and the reason for whatever was skipped or failed."""
    if not step.commands:
        return SKIPPED, [*step.skipped]
    status = _execute(step.commands, log)
    last = log.read_text(errors="replace").strip().splitlines()[-1]
    cells = _cells(folder)
    gaps = {name: cell for name, cell in cells.items() if "status" in cell}
    failed = [cell for cell in gaps.values() if cell["status"] == FAILED]
    # A suite that ran to its end says where it saved, and has status 1 if a cell found no data.
    excused = failed and last.startswith("saved in") and all(map(_lacks_data, failed))
    names = defaultdict(list)
    for name, cell in gaps.items():
        cause = "no data" if _lacks_data(cell) else cell["status"]
        names[f"{cause} ({cell['detail']})"].append(name)
    reasons = [*step.skipped, *(f"{cause}, in {_some(own)}" for cause, own in names.items())]
    if status and not excused:
        return FAILED, [*reasons, f"exit status {status}: {last}"]
    return SKIPPED if cells and gaps == cells else PARTLY if reasons else DONE, reasons


def _execute(commands: Sequence[Sequence[object]], log: Path) -> int:
    """The exit status of the first command that fails, or 0."""
    env = environment(JAX_PLATFORMS="cpu", PYTHONUNBUFFERED=1)
    with log.open("w") as file:
        for command in commands:
            words = list(map(str, command))
            print("$", shlex.join(words), file=file, flush=True)
            if status := subprocess.call(words, env=env, stdout=file, stderr=subprocess.STDOUT):
                return status
    return 0


def _cells(folder: Path) -> dict[str, dict]:
    """The result of each cell, if the step is a benchmark suite."""
    record = folder / f"{folder.name}.json"
    rows = json.loads(record.read_text())["results"] if record.exists() else {}
    return {f"{row}: {cell}": one for row, cells in rows.items() for cell, one in cells.items()}


def _lacks_data(cell: dict) -> bool:
    """Whether its error names a data set's folder that is absent or empty."""
    named = re.findall(re.escape(f"{data_root()}/") + r"([\w-]+)", cell["detail"])
    return any(not any((data_root() / name).glob("*")) for name in named)


def _some(names: list[str]) -> str:
    return f"`{names[0]}`" + f" and {len(names) - 1} more" * (len(names) > 1)

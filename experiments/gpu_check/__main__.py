"""Test and time the generated kernels on this machine's card, within 8 minutes."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from bench.launcher import FAILED

from gpu_check import report

ROOT = Path(__file__).parents[2]
# Seconds from the start by which each part must end.
CHECKS_END, OWN_TIMINGS_END, END = 210, 360, 475
EXTRAS = {
    report.PRUNING: (385, "pruning_cells:timings"),
    report.CACHES: (410, "cache_cells:timings"),
    report.PROFILES: (435, "profile_cells:profiles"),
    report.PEERS: (465, "peer_cells:timings"),
}


def run(command: list, env: dict[str, str], log: Path, deadline: float) -> dict:
    """Run a stage in a process of its own, since a kernel that faults takes its process's card."""
    with log.open("w") as file:
        options = {"stdout": file, "stderr": file, "cwd": ROOT, "start_new_session": True}
        process = subprocess.Popen(command, env=env, **options)
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        return {"status": FAILED, "detail": f"stopped at its deadline; see {log}"}
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    last = (log.read_text().strip().splitlines() or [f"exit status {status}"])[-1]
    return {"status": FAILED, "detail": f"{last}; see {log}"} if status else {"summary": last}


def environment(scratch: Path) -> dict[str, str]:
    """Lets the stages run from a checkout, on any Python that has JAX, Flax, llvmlite and numba."""
    if not find_spec("platformdirs"):  # the one other need of `import nearhop`; pip has a copy
        vendored = Path(find_spec("pip._vendor.platformdirs").origin).parent
        (scratch / "platformdirs").symlink_to(vendored)
    path = [ROOT / "src", ROOT / "experiments", scratch, os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, path))),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # several processes share the card
        "JAX_PLATFORMS": "",  # the card, and the CPU to compare it with
        "JAX_NUM_CPU_DEVICES": "2",  # for a rehearsal's pool
        "DGLBACKEND": "pytorch",
    }


def check(out: Path, scratch: Path, rehearse: bool) -> bool:
    start, env, lines = time.monotonic(), environment(scratch), scratch / "results.jsonl"
    lines.touch()
    stages: dict[str, dict] = {}

    def stage(name: str, end: int, *command: str, **settings: str) -> None:
        log = out / f"{name.replace(' ', '-')}.log"
        stages[name] = run([sys.executable, "-m", *command], env | settings, log, start + end)
        print(f"{time.monotonic() - start:4.0f} s  {name}: {stages[name].get('status', 'done')}")

    def cells(name: str, end: int, target: str, **arguments: object) -> None:
        request = json.dumps({"folder": str(scratch), "tiny": rehearse, **arguments})
        stage(name, end, "gpu_check.stage", f"gpu_check.{target}", request, str(lines))

    cells("card", CHECKS_END, "own_cells:card")
    card = report.read(lines).get("machine", {}).get("card", {})
    if "name" not in card:
        sys.exit(f"gpu-check could not start: {card.get('detail') or stages['card']['detail']}")
    if not (card["cuda"] or rehearse):
        sys.exit(f"JAX sees no CUDA card from {sys.executable}; install jax[cuda13] there")

    workers = ["-n", str(min(8, os.cpu_count() or 1))] if find_spec("xdist") else []
    chosen = "test_no_edges and gpu" if rehearse else "gpu_scheduler or gpu_counter"
    suite = "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels", "-k", chosen, *workers
    with ThreadPoolExecutor() as pool:
        jobs = (
            # The suite's own answers use matrix products too.
            pool.submit(stage, "suite", CHECKS_END, *suite, JAX_DEFAULT_MATMUL_PRECISION="highest"),
            pool.submit(cells, "training", CHECKS_END, "own_cells:training"),
            pool.submit(cells, "pool", CHECKS_END, "pool_cells:training"),
            pool.submit(cells, "graphs", CHECKS_END, "own_cells:graphs"),
        )
    for job in jobs:
        job.result()
    cells("timings", OWN_TIMINGS_END, "own_cells:timings")
    for name, (end, target) in EXTRAS.items():
        cells(name, end, target)

    results = report.read(lines)
    passed, speedup = report.judge(stages, results)
    if not rehearse:
        cells("verdict", END, "own_cells:record", passed=passed, speedup=speedup)
        results = report.read(lines)
    record = {"format_version": 1, "passed": passed, "stages": stages, "results": results}
    (out / "gpu-check.json").write_text(json.dumps(record, indent=1) + "\n")
    (out / "gpu-check.md").write_text(text := report.markdown(stages, results, rehearse))
    print(f"\n{text}\nsaved in {out}")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "outputs/gpu-check")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="try the check itself on a tiny graph, with or without a card, and record no verdict",
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory(prefix="nearhop-gpu-check-") as scratch:
        sys.exit(0 if check(args.out.resolve(), Path(scratch), args.rehearse) else 1)


if __name__ == "__main__":
    main()

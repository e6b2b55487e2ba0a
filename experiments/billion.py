"""Prepare a generated graph of a billion edges, infer a GCN over it, and check a sample of rows."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from bench.huge_graph import FEATURES, gcn_probabilities, write_huge_graph
from bench.launcher import NEARHOP, environment
from bench.machine import describe_machine, machine_line
from bench.measure import reset_peak, timed
from bench.table import Row, Table, Value, markdown

from nearhop.cli.run_folder import open_run

WIDTH, CLASSES, SAMPLE, TOLERANCE = 32, 8, 64, 1e-4


def run_nearhop(folder: Path, *arguments: str) -> dict:
    """Run a command in `folder`, and return its time, its peak memory and the most disk it took."""
    print("nearhop", *arguments, flush=True)
    reset_peak()  # A child's ru_maxrss starts from its parent's peak.
    least_free = free = shutil.disk_usage(folder).free
    start = time.perf_counter()
    with subprocess.Popen([*NEARHOP, *arguments], cwd=folder, env=environment()) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            least_free = min(least_free, shutil.disk_usage(folder).free)
            time.sleep(0.05)
    _, status, usage = ended
    if status:
        sys.exit(f"nearhop {arguments[0]} ended with status {os.waitstatus_to_exitcode(status)}")
    return {
        "seconds": time.perf_counter() - start,
        "peak_rss_gb": usage.ru_maxrss * 1024 / 1e9,
        "peak_disk_gb": (free - least_free) / 1e9,
    }


def train(folder: Path, seed: int) -> list[tuple]:
    """Train on a small graph of the same kind into `folder`/run. Return each layer's parameters."""
    small = folder / "small.npz"
    write_huge_graph(small, nodes=2_000, edges=20_000, seed=seed)
    arrays = dict(np.load(small))
    (senders, receivers), x = arrays["edge_index"], arrays["x"]
    votes = x[:, :CLASSES].copy()
    np.add.at(votes, receivers, x[senders, :CLASSES])
    masks = {
        f"{p}_mask": np.arange(len(x)) % 3 == i for i, p in enumerate(("train", "val", "test"))
    }
    np.savez(small, **arrays, y=votes.argmax(1), **masks)
    shutil.rmtree(folder / "run", ignore_errors=True)
    model = "model=gcn", "model.layers=2", f"model.hidden={WIDTH}", "train.epochs=50"
    run_nearhop(
        folder, "train", "data=file", f"data.path={small.name}", *model, "hydra.run.dir=run"
    )
    params = open_run(folder / "run").variables["params"]
    return [
        (params[conv]["linear"]["kernel"], params[conv]["bias"]) for conv in ("conv_0", "conv_1")
    ]


def check(graph: Path, table: Path, layers: list[tuple], nodes: int, seed: int) -> dict:
    """Compare random rows of the predictions, and the first and last, with the reference."""
    sample = np.unique([0, nodes - 1, *np.random.default_rng(seed).integers(nodes, size=SAMPLE)])
    expected, degrees = gcn_probabilities(graph, layers, sample)
    wanted, found, rows = {str(node).encode() for node in sample}, {}, 0
    with table.open("rb") as file:
        next(file)
        for line in file:
            rows += 1
            if (node := line.partition(b",")[0]) in wanted:
                found[int(node)] = [float(number) for number in line.split(b",")[1:]]
    written = np.array([found.get(node, [0] + [np.nan] * CLASSES) for node in sample])
    error = float(np.abs(written[:, 1:] - expected).max())
    shortfall = expected.max(1) - expected[np.arange(len(sample)), written[:, 0].astype(int)]
    return {
        "passed": bool(rows == nodes and error <= TOLERANCE and shortfall.max() <= 2 * TOLERANCE),
        "rows": rows,
        "sampled_rows": len(sample),
        "largest_error": error,
        "spread": float(expected.std(0).max()),
        "median_degree": int(np.median(degrees)),
        "largest_degree": int(degrees.max()),
    }


def report(record: dict) -> str:
    stages, checked = record["stages"], record["check"]
    columns = [
        ("seconds", "s", "time"),
        ("million_edges_per_second", "millions", "edges a second"),
        ("peak_rss_gb", "GB", "peak memory"),
        ("disk_gb", "GB", "result on disk"),
        ("peak_disk_gb", "GB", "peak disk"),
    ]
    table = Table(
        f"A GCN 2 x {WIDTH} over {record['edges']:,} edges",
        f"{record['nodes']:,} nodes with {FEATURES} features. The median in-degree is "
        f"{checked['median_degree']:,} and the largest {checked['largest_degree']:,}. An edge "
        "counts once, though each layer reads it. Peak disk is the largest drop in free space.",
        [Row(stage, {"nearhop": dict}) for stage in stages],
        [Value("nearhop", *column) for column in columns],
    )
    verdict = (
        f"The check {'passed' if checked['passed'] else 'FAILED'}: {checked['rows']:,} rows were "
        f"written, and in {checked['sampled_rows']} of them the probabilities are within "
        f"{checked['largest_error']:.1e} of NumPy's in float64 (the limit is {TOLERANCE:.0e}; "
        f"their standard deviation between rows is up to {checked['spread']:.1e})."
    )
    results = {stage: {"nearhop": result} for stage, result in stages.items()}
    return "\n\n".join([markdown(table, results), verdict, machine_line(record["machine"])]) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20_000_000)
    parser.add_argument("--edges", type=int, default=1_000_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "outputs",
        help="everything goes in a folder in here; a graph from an earlier run is used again",
    )
    args = parser.parse_args()
    folder = args.out.absolute() / f"billion_{args.nodes}_{args.edges}_{args.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    graph, store, table = (folder / name for name in ("graph.npz", "store", "predictions.csv"))
    shutil.rmtree(store, ignore_errors=True)
    table.unlink(missing_ok=True)

    layers, stages = train(folder, args.seed), {"generate": {}}
    if not graph.exists():
        print(f"making {graph}", flush=True)
        _, seconds = timed(write_huge_graph, graph, args.nodes, args.edges, args.seed)
        stages["generate"]["seconds"] = seconds
    for command, source, result, *more in (
        ("prepare", graph, store),
        ("predict", store, table, "run=run"),
    ):
        paths = "data=file", f"data.path={source.name}", f"out={result.name}"
        stages[command] = run_nearhop(folder, command, *more, *paths)
        print(stages[command], flush=True)
    for stage, files in zip(stages.values(), ([graph], store.iterdir(), [table]), strict=True):
        stage["disk_gb"] = sum(file.stat().st_size for file in files) / 1e9
        if "seconds" in stage:
            stage["million_edges_per_second"] = args.edges / stage["seconds"] / 1e6

    print("checking", flush=True)
    record = {
        "format_version": 1,
        "machine": describe_machine(),
        **{name: getattr(args, name) for name in ("nodes", "edges", "seed")},
        "stages": stages,
        "check": check(graph, table, layers, args.nodes, args.seed),
    }
    (folder / "billion.json").write_text(json.dumps(record, indent=1) + "\n")
    (folder / "billion.md").write_text(report(record))
    print("", report(record), f"saved in {folder}, with the large files", sep="\n")
    return 0 if record["check"]["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())

"""The check's verdict and its tables."""

import json
import statistics
from pathlib import Path

from bench import table
from bench.launcher import FAILED, NOT_INSTALLED
from bench.suites.pruning import AGGREGATIONS, WAYS, against_the_first
from bench.table import Ratio, Row, Table, Value

from gpu_check.problems import AGGREGATE, ATTEND, EPOCH

GENERATED, XLA, SEGMENTS = "generated", "kernel=xla", "segment ops"
ASSIGNMENTS = ("scheduler", "counter")
CUSPARSE = ("cuSPARSE in JAX", "cuSPARSE in PyTorch")
LIBRARIES = ("PyG", "DGL")
LOSSES, PEERS, PRUNING, PROFILES, CACHES = "losses", "peers", "pruning", "profiles", "caches"
POLICIES = ("none", "degree", "reachable", "reuse", "hybrid")
STAGES = ("feature_projection", "neighbour_aggregation", "semantic_aggregation", "dispatch")
PRUNED_AGGREGATION, PRUNED_EPOCH = "pruned aggregation", "pruned epoch"

Results = dict[str, dict[str, dict]]


def read(path: Path) -> Results:
    results: Results = {}
    for line in path.read_text().splitlines():
        row, cell, result = json.loads(line)
        results.setdefault(row, {})[cell] = result
    return results


def _rows(results: Results, kind: str) -> Results:
    return {label: row for label, row in results.items() if label.startswith(f"{kind}: ")}


def judge(stages: dict[str, dict], results: Results) -> tuple[bool, float | None]:
    """Whether nearhop's own work passed, and XLA's epoch time over the generated kernels'."""
    own = [
        result for name, result in stages.items() if name not in (PEERS, PRUNING, PROFILES, CACHES)
    ]
    own += [row[cell] for row in results.values() for cell in {GENERATED, *ASSIGNMENTS} & {*row}]
    own += [result for row in _rows(results, LOSSES).values() for result in row.values()]
    complete = all(_rows(results, kind) for kind in (LOSSES, EPOCH, AGGREGATE, ATTEND))
    passed = complete and not any("status" in result for result in own)
    passed &= not any(row.get(XLA, {}).get("status") == FAILED for row in results.values())
    ratios = [
        row[XLA]["seconds"] / row[GENERATED]["seconds"]
        for row in _rows(results, EPOCH).values()
        if all("seconds" in row.get(cell, {}) for cell in (XLA, GENERATED))
    ]
    return passed, statistics.geometric_mean(ratios) if ratios else None


def markdown(stages: dict[str, dict], results: Results, rehearse: bool) -> str:
    card, (passed, speedup) = results["machine"]["card"], judge(stages, results)
    chosen = "the generated kernels" if passed and speedup and speedup > 1 else "XLA"
    verdict = results["machine"].get("verdict", {}).get("path")
    problems = [f"- {name}: {s['detail']}" for name, s in stages.items() if "status" in s]
    problems += [
        f"- {label}, {cell}: {result['detail']}"
        for label, row in results.items()
        for cell, result in row.items()
        if result.get("status") not in (None, NOT_INSTALLED)
    ]
    parts = [
        f"# GPU check on {card['name']}: {'passed' if passed else 'FAILED'}",
        "**A rehearsal: the figures mean nothing, and no verdict was recorded.**" * rehearse,
        f"{card['versions']}. A copy moves {card['bytes_per_second'] / 1e9:,.0f} GB/s.",
        f"Operator suite: {stages['suite'].get('summary', 'failed')}.",
        f'`kernel="auto"` now means {chosen} on this card ({verdict}).' if verdict else "",
        *(table.markdown(*pair) for pair in _tables(results, card["bytes_per_second"])),
        "\n".join(problems),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _tables(results: Results, bandwidth: float) -> list[tuple[Table, Results]]:
    def make(kind: str, title: str, caption: str, *columns: Value | Ratio) -> tuple[Table, Results]:
        rows = {label.removeprefix(f"{kind}: "): row for label, row in _rows(results, kind).items()}
        for label, row in rows.items():
            if rate := row.get(GENERATED, {}).get("bytes_per_second"):
                rows[label] = row | {GENERATED: row[GENERATED] | {"share": rate / bandwidth}}
        # A peer that is not installed is left out of its ratio.
        listed = [
            Row(label, {k: v for k, v in row.items() if v.get("status") != NOT_INSTALLED})
            for label, row in rows.items()
        ]
        return Table(title, caption, listed, columns), rows

    def against(title: str, *peers: str) -> list[Value | Ratio]:
        return [*map(Value, peers), Ratio(f"over {title}", peers, GENERATED)]

    own = [
        Value(GENERATED),
        Value(GENERATED, "share", "%", "of a copy's rate"),
        *map(Value, (*ASSIGNMENTS, XLA)),
        *against(SEGMENTS, SEGMENTS),
    ]
    libraries = against("the best library", *LIBRARIES)
    rate = "The rate counts a row for each edge, so caches can take it above 100%."
    return [
        make(
            LOSSES,
            "Training against the CPU",
            "The largest relative difference in five epochs' losses.",
            *(Value(cell, "difference", "") for cell in (GENERATED, XLA)),
        ),
        make(AGGREGATE, "Aggregation", rate, *own, *against("cuSPARSE", *CUSPARSE), *libraries),
        make(ATTEND, "Fused attention", "The forward pass.", *own, *libraries),
        make(EPOCH, "Training", "One epoch.", Value(GENERATED), *against("XLA", XLA), *libraries),
        make(
            PRUNED_AGGREGATION,
            "Pruned backward aggregation",
            "Every layer's, with prune=backward, on the generated kernels.",
            *against_the_first(*AGGREGATIONS),
        ),
        make(PRUNED_EPOCH, "Pruned training", "One epoch.", *against_the_first(*WAYS)),
        make(
            CACHES,
            "Feature caches",
            "One sampled epoch, with the features on the host.",
            *against_the_first(*POLICIES),
        ),
        make(
            "profile",
            "Profiles",
            "One epoch of each model, on a generated graph.",
            Value("profiled", "unprofiled", name="unprofiled"),
            Value("profiled", name="stages"),
            *(Value("profiled", stage, "%", stage.replace("_", " ")) for stage in STAGES),
            Value("profiled", "bottleneck", "", "bottleneck"),
        ),
    ]

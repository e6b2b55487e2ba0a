"""Turn the sweep of `nearhop train -m experiment=cache` into a table and plots."""

import argparse
from pathlib import Path

from bench.sweeps import draw_lines, markdown_table, read_runs, save_study

SIZE, MEMORY = "static cache (% of nodes)", "device memory (MiB)"
HITS, SENT = "hit ratio (%)", "transferred (MB)"
# The last two panels compare the policies at equal total memory.
PANELS = [(SIZE, y) for y in (HITS, SENT, MEMORY, "epoch (ms)")] + [(MEMORY, HITS), (MEMORY, SENT)]


def point(config: dict, result: dict) -> dict:
    return {
        "cache": result["cache"],
        SIZE: 100 * (config["cache"]["fraction"] or 0),
        "static rows": result["cached_rows"],
        HITS: 100 * result["cache_hit_ratio"],
        SENT: result["transferred_bytes_per_epoch"] / 1e6,
        MEMORY: result["device_bytes"] / 2**20,
        "epoch (ms)": 1000 * result["epoch_seconds"],
    }


def plot(points: list[dict], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    page = Figure(figsize=(9, 10), layout="constrained")
    grid = page.subplots(3, 2).ravel()
    for axes, (x, y) in zip(grid, PANELS, strict=True):
        draw_lines(axes, points, x, y, "cache")
        axes.set_title("At equal total memory" * (x == MEMORY))
    page.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    page.suptitle(title, wrap=True)
    page.savefig(path, dpi=120)


def report(sweep: Path) -> list[dict]:
    """Write cache.md, cache.json and cache.png into `sweep`."""
    runs = [run for run in read_runs(sweep) if "cache_hit_ratio" in run[1]]
    if not runs:
        raise SystemExit(f"{sweep} has no sampled run; run `nearhop train -m experiment=cache`")
    if len({repr([config[key] for key in ("data", "model", "sampler")]) for config, _ in runs}) > 1:
        raise SystemExit(f"{sweep} has several graphs, models or samplers; sweep one at a time")
    result, points = runs[0][1], [point(*run) for run in runs]
    title = f"{result['nodes']:,} nodes and {result['edges']:,} edges, on {result['device']}."
    if "cpu" in result["device"].lower():
        title += " A transfer is a copy within one memory, so the times show no gain."
    save_study(sweep, "cache", title, points, markdown_table(points))
    plot(points, title, sweep / "cache.png")
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the sweep's folder, which gets the results")
    report(sweep := parser.parse_args().sweep)
    print(f"saved in {sweep}")


if __name__ == "__main__":
    main()

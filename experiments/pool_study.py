"""Turn the sweep of `nearhop train -m experiment=pool` into a table and a plot."""

import argparse
from pathlib import Path

from bench.sweeps import draw_lines, markdown_table, read_runs, save_study

PANELS = ("exchanged (MB)", "balance", "memory (MiB)", "epoch (ms)")


def point(config: dict, result: dict) -> dict:
    return {
        **{key: config["pool"][key] for key in ("partition", "exchange", "devices")},
        "exchanged (MB)": result["exchanged_bytes_per_epoch"] / 1e6,
        "all-reduce (MB)": result["allreduce_bytes_per_epoch"] / 1e6,
        "balance": result["load_balance"],
        "memory (MiB)": result["memory_per_device_mb"],
        "epoch (ms)": 1000 * result["epoch_seconds"],
    }


def plot(points: list[dict], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    partitions = list(dict.fromkeys(one["partition"] for one in points))
    page = Figure(figsize=(2 + 3 * len(partitions), 10), layout="constrained")
    grid = page.subplots(len(PANELS), len(partitions), sharex=True, sharey="row", squeeze=False)
    for column, partition in zip(grid.T, partitions, strict=True):
        own = [one for one in points if one["partition"] == partition]
        for axes, panel in zip(column, PANELS, strict=True):
            draw_lines(axes, own, "devices", panel, "exchange")
            axes.set_xticks(sorted({one["devices"] for one in points}))
            axes.label_outer()
        column[0].set(title=partition, yscale="log")
    page.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    page.suptitle(title, wrap=True)
    page.savefig(path, dpi=120)


def report(sweep: Path) -> list[dict]:
    """Write pool.md, pool.json and pool.png into `sweep`."""
    runs = [run for run in read_runs(sweep) if "load_balance" in run[1]]
    if not runs:
        raise SystemExit(f"{sweep} has no run on a pool; run `nearhop train -m experiment=pool`")
    if len({repr((config["data"], config["model"], config["prune"])) for config, _ in runs}) > 1:
        raise SystemExit(f"{sweep} has several graphs, models or prunings; sweep one at a time")
    (config, result), points = runs[0], [point(*run) for run in runs]
    title = (
        f"{config['model']['_target_'].rpartition('.')[2]} on {result['nodes']:,} nodes and "
        f"{result['edges']:,} edges, on {result['device']}."
    )
    if "cpu" in result["device"].lower():
        title += " The devices are virtual and share its cores, so the times show no speed-up."
    save_study(sweep, "pool", title, points, markdown_table(points))
    plot(points, title, sweep / "pool.png")
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the sweep's folder, which gets the results")
    report(sweep := parser.parse_args().sweep)
    print(f"saved in {sweep}")


if __name__ == "__main__":
    main()

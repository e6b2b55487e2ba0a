"""Turn the sweeps of `nearhop profile -m experiment=hgnn` and `hgnn-metapaths` into a report."""

import argparse
from pathlib import Path

from bench.sweeps import draw_lines, markdown_table, read_runs, save_study
from matplotlib.figure import Figure

from nearhop.profiling.plots import bar_plot, roofline_plot
from nearhop.profiling.stages import in_words

STAGES = ("feature_projection", "neighbour_aggregation", "semantic_aggregation")
NUMBER, LENGTH = "number of metapaths", "length of the metapath, in edges"
SIZE, TIME = "edges or instances", "step (ms)"


def label(profile: dict) -> str:
    return f"{profile['model']}, {profile['data']}"


def stage_row(profile: dict) -> dict:
    def share(stage: str) -> float:
        return 100 * profile["stages"].get(stage, {}).get("seconds", 0) / profile["seconds"]

    def roof(stage: str) -> str:
        cost = profile["stages"][stage]
        return f"{cost['bound']}, {cost['share_of_roof']:.0%}"

    return {
        "run": label(profile),
        "subgraph build, once (ms)": 1000 * profile["once"]["subgraph_build"],
        TIME: 1000 * profile["unprofiled_seconds"],
        "stages over unprofiled": profile["seconds"] / profile["unprofiled_seconds"],
        **{f"{in_words(stage)} (%)": share(stage) for stage in STAGES},
        "the rest (%)": 100 - sum(map(share, STAGES)),
        "projection's roof": roof(STAGES[0]),
        "aggregation's roof": roof(STAGES[1]),
    }


def metapath_row(config: dict, profile: dict) -> dict:
    paths = config["model"]["metapaths"]
    return {
        "model": profile["model"],
        "metapaths": " ".join(paths),
        NUMBER: len(paths),
        LENGTH: max(map(len, paths)) - 1,
        SIZE: profile["measured"]["metapath_edges"],
        TIME: 1000 * profile["unprofiled_seconds"],
        "neighbour aggregation (ms)": 1000 * profile["stages"][STAGES[1]]["seconds"],
    }


def metapath_plot(rows: list[dict], title: str) -> Figure:
    """Sets of metapaths grow from the shortest, which is also the first of the single ones."""
    page = Figure(figsize=(11, 4), layout="constrained")
    numbers, lengths, sizes = page.subplots(1, 3, sharey=True)
    single = [row for row in rows if row[NUMBER] == 1]
    shortest = min(row[LENGTH] for row in rows)
    sets = [row for row in rows if row[NUMBER] > 1 or row[LENGTH] == shortest]
    draw_lines(numbers, sets, NUMBER, TIME, "model")
    draw_lines(lengths, single, LENGTH, TIME, "model")
    draw_lines(sizes, rows, SIZE, TIME, "model")
    for axes, shown, key in ((numbers, sets, NUMBER), (lengths, single, LENGTH)):
        names = {row[key]: row["metapaths"].split()[-1] for row in shown}
        plus = "+" * (key == NUMBER)
        axes.set_xticks(list(names), [f"{n}\n{plus * (n > 1)}{name}" for n, name in names.items()])
    for line in sizes.lines:
        line.set_linestyle("")
    sizes.set(xscale="log", yscale="log")
    sizes.yaxis.set(major_formatter="{x:g}")
    for axes in (lengths, sizes):
        axes.set_ylabel("")
    numbers.legend()
    page.suptitle(title)
    return page


def report(models: Path, metapaths: Path) -> None:
    """Write hgnn.md, hgnn.json and three plots into `models`."""
    profiles = [profile for _, profile in read_runs(models, "profile.json")]
    varied = read_runs(metapaths, "profile.json")
    if not all(config["model"].get("metapaths") for config, _ in varied):
        raise SystemExit(f"{metapaths} is no sweep of experiment=hgnn-metapaths")
    if not all("subgraph_build" in profile["once"] for profile in profiles):
        raise SystemExit(f"{models} is no sweep of experiment=hgnn")
    profiles.sort(key=lambda profile: profile["model"], reverse=True)
    stages, paths = list(map(stage_row, profiles)), [metapath_row(*run) for run in varied]
    what, first = f"{profiles[0]['mode'].capitalize()} on {profiles[0]['device']}", varied[0][1]
    caption = f"{what}. A roof is the lower one, with the share of it that was reached."
    tables = markdown_table(stages), markdown_table(paths)
    save_study(models, "hgnn", caption, stages + paths, *tables)
    pages = {
        "stages": bar_plot({label(profile): profile for profile in profiles}, what),
        "roofline": roofline_plot(profiles, f"{what}: every run's stages"),
        "metapaths": metapath_plot(paths, f"{first['mode'].capitalize()}, {first['data']}"),
    }
    for name, page in pages.items():
        page.savefig(models / f"hgnn-{name}.png", dpi=120)
    print(f"saved in {models}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the sweep of hgnn, which gets the results")
    parser.add_argument("metapaths", type=Path, help="the sweep of hgnn-metapaths")
    report(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()

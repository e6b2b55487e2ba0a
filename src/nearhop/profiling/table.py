"""A profile as text: Markdown that also reads well in a terminal."""

from tabulate import tabulate

from nearhop.profiling.result import Cost, Profile, figure, total
from nearhop.profiling.stages import in_words

_HEADINGS = ("ms", "share", "MFLOP", "MB", "GFLOP/s", "GB/s", "bound", "of roof")


def table(profile: Profile) -> str:
    """The stages, the classes, the checks on them, and last the bottleneck."""
    roofline, usual = profile.roofline, profile.unprofiled_seconds
    rates = roofline.bandwidths.values()
    lines = [
        f"The stages add up to {figure(1000 * profile.seconds)} ms, which is "
        f"{profile.seconds / usual:.0%} of the {figure(1000 * usual)} ms of an unprofiled step.",
        f"Roofs on this {profile.device}: {figure(roofline.flops / 1e9)} GFLOP/s, and from "
        f"{figure(max(rates) / 1e9)} GB/s in cache to {figure(min(rates) / 1e9)} in memory.",
    ]
    if profile.once:
        built = profile.once.get("subgraph_build")
        lines.append(
            f"Once, before the first step: {figure(profile.once['setup'])} s"
            + ("." if built is None else f", of which subgraph build took {figure(built)} s.")
        )
    stages = profile.stages | {"all": total(profile.stages.values())}
    parts = [
        _rows("stage", stages, profile.seconds),
        _rows("kernel class", profile.classes, profile.seconds),
        "\n".join([*lines, *profile.notes]),
        profile.bottleneck,
    ]
    return "\n\n".join(parts)


def _rows(heading: str, costs: dict[str, Cost], whole: float) -> str:
    rows = [[in_words(name), *_cells(cost, whole)] for name, cost in costs.items()]
    alignment = ["left", *["right"] * len(_HEADINGS)]
    return tabulate(rows, [heading, *_HEADINGS], "pipe", colalign=alignment, disable_numparse=True)


def _cells(cost: Cost, whole: float) -> list[str]:
    time = [figure(1000 * cost.seconds), f"{cost.seconds / whole:.0%}"]
    if not (cost.bound and cost.seconds):
        return time + [""] * (len(_HEADINGS) - len(time))
    work = cost.flops, cost.bytes
    amounts = [figure(amount / 1e6) for amount in work]
    rates = [figure(amount / cost.seconds / 1e9) for amount in work]
    return [*time, *amounts, *rates, cost.bound, f"{cost.share_of_roof:.0%}"]

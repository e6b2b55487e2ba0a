"""Loading an edge table with text ids, against a short script on pyarrow and NumPy."""

from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value

DRIVER = "bench.drivers.edge_table"
CONTENDERS = ("nearhop", "script")


def _measure(launcher: Launcher, contender: str, edges: int) -> dict:
    path = launcher.graphs / f"edges-{edges}-seed{launcher.seed}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        launcher.call(f"{DRIVER}:write_table", path=str(part), edges=edges, seed=launcher.seed)
        part.rename(path)
    return launcher.call(f"{DRIVER}:{contender}", least=3, path=str(path))


def tables(launcher: Launcher) -> list[Table]:
    rows = [
        Row(f"{edges:,} edges", {c: partial(_measure, launcher, c, edges) for c in CONTENDERS})
        for edges in ([1000] if launcher.tiny else [10**6, 10**7])
    ]
    columns = [
        *(Value(name, unit="s") for name in CONTENDERS),
        Ratio("vs script", ["script"]),
        *(Value(name, "first_seconds", "s", f"{name} first") for name in CONTENDERS),
        *(Value(name, "peak_rss_mb", "MB", f"{name} peak") for name in CONTENDERS),
    ]
    caption = (
        "A generated CSV of uniformly random edges, ten for each text id, in the page cache. Both "
        "parse it, number the ids, symmetrise and deduplicate. nearhop also validates, and sorts "
        "the ids. Imports are not timed, but for those that a first load makes."
    )
    return [Table("Loading an edge table", caption, rows, columns)]

"""Write a profile into a folder."""

import json
from pathlib import Path
from typing import Any

from nearhop.errors import NearhopError
from nearhop.profiling.perfetto import trace_events
from nearhop.profiling.result import Profile
from nearhop.profiling.table import table

FILES = ("profile.md", "stages.png", "roofline.png", "trace.json", "profile.json")


def save(profile: Profile, folder: str | Path, title: str = "Profile", **fields: Any) -> None:
    """Write `FILES`, over none that exist. `fields` go into profile.json, which comes last."""
    from nearhop.profiling.plots import bar_plot, roofline_plot  # matplotlib is slow to import

    text, bars, roofline, trace, summary = paths = [Path(folder, name) for name in FILES]
    if taken := [path for path in paths if path.exists()]:
        raise NearhopError(f"{taken[0]} exists; remove it, or save in another folder")
    record, caption = fields | profile.record(), f"{title}\n{profile.bottleneck}"
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        text.write_text(f"# {title}\n\n{table(profile)}\n", encoding="utf-8")
        bar_plot({"": record}, caption).savefig(bars, dpi=120)
        roofline_plot([record], caption).savefig(roofline, dpi=120)
        trace.write_text(json.dumps(trace_events(profile)))
        summary.write_text(json.dumps(record, indent=1) + "\n")
    except OSError as error:
        raise NearhopError(
            f"cannot write to {folder}: {error.strerror}; mend that, or save in another folder"
        ) from error

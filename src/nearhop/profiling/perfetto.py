"""A profile's events in the Trace Event Format, which Perfetto opens: a track for each stage."""

from collections import defaultdict
from typing import Any

from nearhop.profiling.result import Event, Profile
from nearhop.profiling.stages import STAGES, in_words

_MOST_EVENTS = 200_000


def trace_events(profile: Profile) -> dict[str, Any]:
    """Each device is a process. A stage gets further tracks where its calls overlap."""
    lanes: dict[tuple[int, str], list[float]] = defaultdict(list)  # when each comes free
    threads: dict[tuple[int, int], str] = {}
    events = []
    origin = min(event.start for event in profile.events)
    for event in sorted(profile.events, key=lambda event: event.start)[:_MOST_EVENTS]:
        stage, process = event.kernel.stage, event.device + 1
        free = lanes[process, stage]
        lane = next((i for i, end in enumerate(free) if end < event.start), len(free))
        free[lane : lane + 1] = [event.end]
        thread = 10_000 * process + 100 * STAGES.index(stage) + lane
        threads[process, thread] = in_words(stage)
        events.append(_slice(event, origin) | {"pid": process, "tid": thread})
    names = [_name("process", f"device {p - 1}", p, 0) for p in {p for p, _ in threads}]
    names += [_name("thread", name, *place) for place, name in threads.items()]
    return {"displayTimeUnit": "ms", "traceEvents": names + events}


def _slice(event: Event, origin: float) -> dict[str, Any]:
    kernel, calls = event.kernel, event.kernel.cost.calls or 1
    return {
        "ph": "X",
        "name": f"{'awaiting' if event.tail else in_words(kernel.kind)}: {kernel.name}",
        "cat": kernel.kind,
        "ts": round(1e6 * (event.start - origin), 3),
        "dur": round(1e6 * (event.end - event.start), 3),
        "args": {
            "scope": kernel.scope,
            "flops": round(kernel.cost.flops / calls),
            "bytes": round(kernel.cost.bytes / calls),
        },
    }


def _name(of: str, name: str, process: int, thread: int) -> dict[str, Any]:
    return {"ph": "M", "name": f"{of}_name", "pid": process, "tid": thread, "args": {"name": name}}

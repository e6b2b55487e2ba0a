"""Record steps with JAX's profiler, and read back when each kernel and host stage ran."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax

from nearhop.errors import NearhopError
from nearhop.profiling.hlo import Instruction, Programs
from nearhop.profiling.stages import STAGES

_STEP = "nearhop_step"


class Span(NamedTuple):
    """The seconds between which a kernel ran on `device`, or the host worked on a stage.

    A kernel that hands part of its work to other threads may return before they have done it. The
    time from then until they have is a second span, a `tail`, which is mostly spent in their queue.
    """

    start: float
    end: float
    what: Instruction | str
    device: int = 0
    tail: bool = False


@dataclass(frozen=True)
class Step:
    start: float
    end: float
    spans: list[Span]


def record(step: Callable[[], object], count: int) -> list[Step]:
    """Call `step`, which must wait for its results, `count` times under the profiler."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level, options.host_tracer_level = 0, 1
    with tempfile.TemporaryDirectory(prefix="nearhop-trace-") as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for _ in range(count):
                with jax.profiler.TraceAnnotation(_STEP):
                    step()
        (file,) = Path(folder).rglob("*.xplane.pb")
        spans = sorted(_spans(file.read_bytes()), key=lambda span: span.start)
    work = [span for span in spans if span.what != _STEP]
    if not any(isinstance(span.what, Instruction) for span in work):
        raise NearhopError(
            f"JAX's profiler saw no kernel run on {jax.default_backend()}; profile jitted work, on "
            "a CPU or on an NVIDIA GPU with CUPTI installed"
        )
    steps = (span for span in spans if span.what == _STEP)
    return [
        Step(start, end, [span for span in work if span.start < end and span.end > start])
        for start, end, *_ in steps
    ]


def _spans(trace: bytes) -> Iterator[Span]:
    programs, planes = (
        Programs(trace),
        jax.profiler.ProfileData.from_serialized_xspace(trace).planes,
    )
    for plane in planes:
        lines = [[(event, dict(event.stats)) for event in line.events] for line in plane.lines]
        if plane.name == "/host:CPU":
            yield from _on_host([item for line in lines for item in line], programs)
        elif plane.name.startswith("/device:"):
            for line in lines:
                yield from _on_stream(line, programs, int(plane.name.rpartition(":")[2]))


def _kernel(stats: dict[str, Any], programs: Programs) -> Instruction | None:
    if not stats.keys() >= {"hlo_module", "program_id", "hlo_op"}:
        return None
    return programs.instruction(stats["hlo_module"], int(stats["program_id"]), stats["hlo_op"])


def _on_host(events: list[tuple[Any, dict[str, Any]]], programs: Programs) -> Iterator[Span]:
    ends = {stats["_c"]: event.end_ns for event, stats in events if event.name.startswith("end: ")}
    for event, stats in events:
        if kernel := _kernel(stats, programs):
            device, done = stats.get("device_ordinal", 0), ends.get(stats.get("_p"), 0)
            yield Span(event.start_ns / 1e9, event.end_ns / 1e9, kernel, device)
            if done > event.end_ns:
                yield Span(event.end_ns / 1e9, done / 1e9, kernel, device, tail=True)
        elif event.name in (_STEP, *STAGES):
            yield Span(event.start_ns / 1e9, event.end_ns / 1e9, event.name)


def _on_stream(
    events: list[tuple[Any, dict[str, Any]]], programs: Programs, device: int
) -> list[Span]:
    """One operation may launch several kernels in a row, which count as one call."""
    spans: list[Span] = []
    for event, stats in events:
        start, kernel = event.start_ns / 1e9, _kernel(stats, programs)
        if kernel is None:
            if event.name.startswith("MemcpyH2D"):
                spans.append(Span(start, event.end_ns / 1e9, "transfer", device))
            continue
        if spans and spans[-1].what is kernel and kernel.opcode == "custom-call":
            start = spans.pop().start
        spans.append(Span(start, event.end_ns / 1e9, kernel, device))
    return spans

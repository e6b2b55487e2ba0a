"""Profile any step that runs jitted programs."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from nearhop.errors import NearhopError
from nearhop.profiling.hlo import Instruction
from nearhop.profiling.result import Cost, Event, Kernel, Profile
from nearhop.profiling.roofline import Roofline, measure_roofline
from nearhop.profiling.stages import in_words, place_of
from nearhop.profiling.timeline import shares
from nearhop.profiling.trace import Step, record
from nearhop.profiling.work import work_of

_LEAST_STEPS, _MOST_STEPS = 4, 100
_TOLERANCE = 0.1


@contextmanager
def compiled_afresh() -> Iterator[None]:
    """A program from JAX's cache on disk is missing from a trace, which then names no kernel."""

    def use_cache(enabled: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", enabled)
        compilation_cache.reset_cache()

    before = jax.config.jax_enable_compilation_cache  # type: ignore[attr-defined]
    use_cache(False)
    try:
        yield
    finally:
        use_cache(before)


def check_seconds(seconds: float) -> None:
    if not isinstance(seconds, int | float) or not 0 <= seconds < float("inf"):
        raise NearhopError(f"seconds is {seconds!r}; give how long to trace for, 0 or more")


def profile_step(step: Callable[[], object], *, seconds: float = 1.0) -> Profile:
    """Warm `step` up, and time it before, under and after JAX's profiler.

    Args:
        step: Does the work once, and returns its arrays. They are waited for.
        seconds: About how long to trace for, within 4 to 100 steps.
    """
    check_seconds(seconds)

    def finished() -> None:
        jax.block_until_ready(step())

    roofline = measure_roofline()
    with compiled_afresh():
        finished()  # compiles
    _durations(finished, seconds / 2)  # the heap stops growing
    unprofiled = _durations(finished, seconds / 2)
    # The profiler's own buffers move XLA's, so the first step under it faults pages in again.
    traced = record(finished, 1 + 2 * len(unprofiled))[1:]
    unprofiled += _durations(finished, seconds / 2)

    steps = _middle(traced, lambda step: step.end - step.start)
    device = jax.local_devices()[0]
    if device.platform != "cpu":  # virtual devices share one processor
        roofline = roofline.times(len({span.device for span in steps[0].spans}))
    kernels = _kernels(steps, roofline)
    usual = float(np.mean(_middle(unprofiled, float)))
    return Profile(
        kernels=tuple(sorted(kernels.values(), key=lambda kernel: -kernel.cost.seconds)),
        unprofiled_seconds=usual,
        steps=len(steps),
        device=device.device_kind,
        roofline=roofline,
        events=tuple(
            Event(start - steps[0].start, end - steps[0].start, kernels[what], *rest)  # type: ignore[arg-type]
            for start, end, what, *rest in dict.fromkeys(s for step in steps for s in step.spans)
        ),
        notes=(*_hidden(steps, kernels), *_disturbed(steps, usual)),
    )


def _durations(step: Callable[[], None], seconds: float) -> list[float]:
    """Of half as many steps as are traced."""
    times = [time.perf_counter()]
    while len(times) <= _LEAST_STEPS // 2 or (
        len(times) <= _MOST_STEPS // 2 and times[-1] - times[0] < seconds
    ):
        step()
        times.append(time.perf_counter())
    return np.diff(times).tolist()


def _middle[T](steps: Sequence[T], duration: Callable[[T], float]) -> list[T]:
    """Without the fastest and the slowest third, in their order. Unlike medians, means add up."""
    ranked, cut = np.argsort([duration(step) for step in steps]), len(steps) // 3
    return [steps[i] for i in sorted(ranked[cut : len(steps) - cut])]


def _kernels(steps: list[Step], roofline: Roofline) -> dict[Instruction | str, Kernel]:
    seconds: dict[Instruction | str, float] = defaultdict(float)
    calls: Counter[Instruction | str] = Counter()
    for step in steps:
        owned, idle = shares(step)
        seconds["dispatch"] += idle
        for span, share in zip(step.spans, owned.tolist(), strict=True):
            seconds[span.what] += share
            calls[span.what] += span.start >= step.start and not span.tail
    return {
        what: _kernel(what, spent / len(steps), calls[what] / len(steps), roofline)
        for what, spent in seconds.items()
    }


def _kernel(what: Instruction | str, seconds: float, calls: float, roofline: Roofline) -> Kernel:
    if isinstance(what, str):
        return Kernel(what, what, "host", "", Cost(seconds, calls))
    work = work_of(what)
    flops, moved = calls * work.flops, calls * work.bytes
    least = flops / roofline.flops, calls * roofline.memory_seconds(work.bytes, work.footprint)
    return Kernel(
        what.name, *place_of(what), Cost(seconds, calls, flops, moved, *least, max(least))
    )


def _hidden(steps: list[Step], kernels: dict[Instruction | str, Kernel]) -> list[str]:
    """A note on each stage whose work on the host went on beside other work."""
    notes = []
    for stage in (what for what in kernels if isinstance(what, str)):
        spans = ((step, span) for step in steps for span in step.spans if span.what == stage)
        busy = sum(min(s.end, step.end) - max(s.start, step.start) for step, s in spans) / len(
            steps
        )
        if busy > (1 + _TOLERANCE) * kernels[stage].cost.seconds:
            notes.append(
                f"The host spends {1000 * busy:,.2f} ms a step on {in_words(stage)}; the table has "
                "only the part that other work does not hide."
            )
    return notes


def _disturbed(steps: list[Step], unprofiled: float) -> list[str]:
    ratio = np.mean([step.end - step.start for step in steps]) / unprofiled
    if abs(ratio - 1) <= _TOLERANCE:
        return []
    return [
        f"A traced step took {ratio:.2f} times as long as an unprofiled one, so the shares are "
        "rough: the machine was busy, or the kernels are too short to trace at no cost."
    ]

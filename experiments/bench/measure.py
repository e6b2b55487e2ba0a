"""The time and the memory of a step, measured in the same way for every library."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Work:
    """What a driver hands over.

    Attributes:
        step: Does the work once, and returns when it has finished.
        setup_seconds: How long the library took to build its graph from the edge list.
        parameters: How many numbers a training step learns.
        evaluate: The validation and the test accuracy of the network as trained so far.
    """

    step: Callable[[], object]
    setup_seconds: float | None = None
    parameters: int | None = None
    evaluate: Callable[[], tuple[float, float]] | None = None


def timed(function: Callable, *args: object) -> tuple:
    """The function's result and its seconds."""
    start = time.perf_counter()
    result = function(*args)
    return result, time.perf_counter() - start


def steady(seconds: list[float]) -> float:
    """The median of the later half, since the heap takes several steps to stop growing."""
    return statistics.median(seconds[len(seconds) // 2 :])


def time_steps(work: Work, least: int, scale: float) -> dict:
    """Take at least 12 steps and 2 s, or `least` steps and 15 s. `scale` scales both times."""
    seconds: list[float] = []
    while True:
        seconds.append(timed(work.step)[1])
        count, spent = len(seconds), sum(seconds[1:])
        if (count >= 12 and spent >= 2 * scale) or (count >= least and spent >= 15 * scale):
            break
    return {
        "seconds": steady(seconds),
        "first_seconds": seconds[0],
        "setup_seconds": work.setup_seconds,
        "parameters": work.parameters,
        "peak_rss_mb": proc_mb("self/status", "VmHWM"),
        "steps": len(seconds),
        "last_seconds": seconds[-12:],
    }


def weigh_steps(work: Work, steps: int = 2) -> dict:
    """The process's peak, and how far the steps, with any compilation, raise its memory."""
    earlier_peak = proc_mb("self/status", "VmHWM")
    reset_peak()
    before = proc_mb("self/status", "VmRSS")
    for _ in range(steps):
        work.step()
    peak = proc_mb("self/status", "VmHWM")
    return {"added_mb": peak - before, "peak_rss_mb": max(peak, earlier_peak)}


def reset_peak() -> None:
    """Give freed memory back to the system, and start Linux's high-water mark again."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def proc_mb(file: str, field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc", file).read_text())[1]) / 1024

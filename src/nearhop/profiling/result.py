"""What a profile holds, its totals, and what they say."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from nearhop.profiling.roofline import Roofline
from nearhop.profiling.stages import CLASSES, STAGES, in_words

FORMAT_VERSION = 1
_NEAR_ROOF = 0.25
"""Below this share of its roof, a kernel is held back by something other than that roof."""
_ON_THE_HOST = {
    "dispatch": "no kernel runs while Python and XLA start the next and read the results",
    "subgraph_build": "the kernels wait for the host to sample and lay out batches",
    "transfer": "the kernels wait for the host to gather and copy feature rows",
}


@dataclass(frozen=True)
class Cost:
    """Figures for one step.

    Attributes:
        seconds: A share of the wall time; see `timeline.shares`.
        compute_seconds, memory_seconds: The least time for `flops`, and for `bytes`, at the roofs.
        least_seconds: The larger of those two for each kernel, added up.
    """

    seconds: float = 0
    calls: float = 0
    flops: float = 0
    bytes: float = 0
    compute_seconds: float = 0
    memory_seconds: float = 0
    least_seconds: float = 0

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes if self.bytes else 0

    @property
    def bound(self) -> str | None:
        """Which roof is the lower here."""
        if not self.least_seconds:
            return None
        return "compute" if self.compute_seconds > self.memory_seconds else "memory"

    @property
    def share_of_roof(self) -> float:
        return self.least_seconds / self.seconds if self.seconds else 0

    def record(self) -> dict[str, Any]:
        derived = ("intensity", "bound", "share_of_roof")
        return asdict(self) | {name: getattr(self, name) for name in derived}


def figure(value: float) -> str:
    """Three significant digits but no more than three decimals, or all those before the point."""
    return f"{value:,.{sum(abs(value) < limit for limit in (100, 10, 1))}f}"


def total(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    return Cost(*(sum(getattr(cost, f.name) for cost in costs) for f in fields(Cost)))


@dataclass(frozen=True)
class Kernel:
    """An operation of a compiled program, or a stage on the host. `kind` is its class."""

    name: str
    stage: str
    kind: str
    scope: str
    cost: Cost


class Event(NamedTuple):
    """A `trace.Span`, in seconds from the start of the first step."""

    start: float
    end: float
    kernel: Kernel
    device: int
    tail: bool


@dataclass(frozen=True)
class Profile:
    """Where the time of one step goes.

    Attributes:
        kernels: The slowest first. Their seconds add up to `seconds`.
        unprofiled_seconds: A step with the profiler off, measured before and after.
        steps: How many traced steps the figures are a mean of.
        events: The calls in those steps.
        once: Seconds spent before the first step, by what on. They are in no other figure.
        measured: What else the run measures, by its name in result.json.
        notes: What to know when reading it, a sentence each.
    """

    kernels: tuple[Kernel, ...] = field(repr=False)
    unprofiled_seconds: float
    steps: int
    device: str
    roofline: Roofline
    events: tuple[Event, ...] = field(repr=False)
    once: Mapping[str, float] = field(default_factory=dict)
    measured: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return sum(kernel.cost.seconds for kernel in self.kernels)

    @property
    def parts(self) -> dict[tuple[str, str], Cost]:
        """By stage and class."""
        groups = defaultdict(list)
        for kernel in self.kernels:
            groups[kernel.stage, kernel.kind].append(kernel.cost)
        order = sorted(groups, key=lambda key: (STAGES.index(key[0]), CLASSES.index(key[1])))
        return {key: total(groups[key]) for key in order}

    @property
    def stages(self) -> dict[str, Cost]:
        return self._totals("stage", STAGES)

    @property
    def classes(self) -> dict[str, Cost]:
        return self._totals("kind", CLASSES)

    @property
    def bottleneck(self) -> str:
        """A sentence on the slowest stage, and on the class of kernel that is slowest in it."""
        stage, whole = max(self.stages.items(), key=lambda item: item[1].seconds)
        own = {kind: cost for (of, kind), cost in self.parts.items() if of == stage}
        kind, cost = max(own.items(), key=lambda item: item[1].seconds)
        share = whole.seconds / self.seconds
        start = f"The bottleneck is {in_words(stage)}, with {share:.0%} of the time"
        if kind == "host":
            return f"{start}: {_ON_THE_HOST.get(stage, 'the kernels wait for the host')}."
        rate, unit = (cost.flops, "GFLOP/s") if cost.bound == "compute" else (cost.bytes, "GB/s")
        speed = figure(rate / cost.seconds / 1e9)
        reached = f"{speed} {unit}, {cost.share_of_roof:.0%} of their roof"
        if cost.share_of_roof < _NEAR_ROOF:
            reason = "so latency or overhead holds them back, not arithmetic or bandwidth"
            return f"{start}: its {in_words(kind)} kernels reach only {reached}, {reason}."
        return f"{start}: its {in_words(kind)} kernels are {cost.bound}-bound, at {reached}."

    def record(self) -> dict[str, Any]:
        """The contents of profile.json."""
        return {
            "format_version": FORMAT_VERSION,
            "device": self.device,
            "bottleneck": self.bottleneck,
            "seconds": self.seconds,
            "unprofiled_seconds": self.unprofiled_seconds,
            "steps": self.steps,
            "once": dict(self.once),
            "measured": dict(self.measured),
            "notes": list(self.notes),
            "roofline": asdict(self.roofline),
            "stages": {stage: cost.record() for stage, cost in self.stages.items()},
            "classes": {kind: cost.record() for kind, cost in self.classes.items()},
            "parts": [{"stage": s, "class": k, **c.record()} for (s, k), c in self.parts.items()],
            "kernels": [
                {"name": k.name, "stage": k.stage, "class": k.kind, "scope": k.scope}
                | k.cost.record()
                for k in self.kernels
            ],
        }

    def _totals(self, by: str, order: tuple[str, ...]) -> dict[str, Cost]:
        groups = {name: [k.cost for k in self.kernels if getattr(k, by) == name] for name in order}
        return {name: total(costs) for name, costs in groups.items() if costs}

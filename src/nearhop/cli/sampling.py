"""The `sampler` and `cache` sections, and the key `features`."""

from dataclasses import dataclass
from typing import Annotated, Any

from nearhop.cli.job import Job
from nearhop.cli.typed import Rule, number, one_of, whole
from nearhop.errors import NearhopError

Features = Annotated[str, one_of("auto", "device", "host", "store", "pool")]

_FANOUT = Rule(
    "a list with a whole number for each layer, such as [15,10]; -1 takes every neighbour",
    lambda value: isinstance(value, list) and all(type(k) is int and k >= -1 for k in value),
)
_SHARE = number("a share from 0 to 1", lambda value: 0 <= value <= 1)
_BATCH = 1024


@dataclass(frozen=True)
class SamplerConfig:
    name: Annotated[str, one_of("full", "neighbor")] = "full"
    fanout: Annotated[list[int] | None, _FANOUT.or_null()] = None
    batch: Annotated[int | None, whole(1).or_null()] = None

    def __post_init__(self) -> None:
        for key in ("fanout", "batch"):
            if self.name == "full" and getattr(self, key) is not None:
                raise NearhopError(
                    f"sampler.{key} is set, but nothing samples; add sampler=neighbor"
                )

    def steps(self, examples: int) -> int:
        """How many steps an epoch has."""
        return 1 if self.name == "full" else -(-examples // (self.batch or _BATCH))

    def keywords(self, graph: Any, job: Job) -> dict[str, Any]:
        if self.name == "full":
            return {}
        from nearhop.sampling import Neighbors

        return {"sampler": Neighbors(self.fanout, self.batch or _BATCH)}


@dataclass(frozen=True)
class CacheConfig:
    name: Annotated[str, one_of("auto", "none", "degree", "reachable", "reuse", "hybrid")] = "auto"
    fraction: Annotated[float | None, _SHARE.or_null()] = None

    def keywords(self, graph: Any, job: Job) -> dict[str, Any]:
        return {"cache": self.name, "cache_fraction": self.fraction}

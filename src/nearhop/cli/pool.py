"""The `pool` section: how many devices share the graph, and how their processes meet."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any

from nearhop.cli import process
from nearhop.cli.job import Job
from nearhop.cli.typed import Count, Rule, one_of, whole
from nearhop.errors import NearhopError

Devices = Annotated[int, whole(1, bits=11)]
Method = Annotated[str, one_of("metis", "rows", "hash")]
Exchange = Annotated[str, one_of("auto", "pull", "push", "p3")]


def _is_address(value: Any) -> bool:
    found = isinstance(value, str) and re.fullmatch(r"[^\s/]+:([0-9]+)", value)
    return bool(found and 0 < int(found[1]) < 2**16)


@dataclass(frozen=True)
class PoolConfig:
    devices: Devices = 1
    partition: Method = "metis"
    exchange: Exchange = "auto"
    cluster: Annotated[str | None, one_of("slurm", "auto").or_null()] = None
    coordinator: Annotated[str | None, Rule("HOST:PORT", _is_address).or_null()] = None
    processes: Annotated[int | None, whole(1).or_null()] = None
    process: Annotated[int | None, whole(0).or_null()] = None
    timeout: Count = 60

    def __post_init__(self) -> None:
        meeting = {key: getattr(self, key) for key in ("coordinator", "processes", "process")}
        missing = [f"pool.{key}" for key, value in meeting.items() if value is None]
        if self.cluster is None and 0 < len(missing) < len(meeting):
            raise NearhopError(
                f"several processes also need {' and '.join(missing)}, or pool.cluster; "
                "to start them all on this host, use `nearhop spawn N train ...` instead"
            )
        if self.processes is None:
            return
        if (self.process or 0) >= self.processes:
            raise NearhopError(
                f"pool.process is {self.process}; number the {self.processes} processes from 0"
            )
        if self.devices % self.processes:
            raise NearhopError(
                f"pool.devices is {self.devices}, which {self.processes} processes cannot share "
                f"equally; make it a multiple of {self.processes}"
            )

    @property
    def distributed(self) -> bool:
        return self.cluster is not None or self.coordinator is not None

    def before_jax(self, job: Job) -> None:
        if not self.distributed:
            provide_cpu_devices(self.devices)

    def keywords(self, graph: Any, job: Job) -> dict[str, Any]:
        import jax

        from nearhop.pool.settings import Pool

        if self.distributed and not jax.distributed.is_initialized():
            raise NearhopError(
                "only `nearhop train` joins other processes; give pool.devices alone"
            )
        return {"pool": Pool(self.devices, self.partition, self.exchange)}


_provided = 1


def provide_cpu_devices(count: int) -> None:
    """Split the CPU into `count` devices, unless the user has split it, or JAX is in their use.

    The number sizes XLA's thread pool, so in a sweep each run gets its own, as if it ran alone.
    """
    global _provided
    chosen = "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in os.getenv("XLA_FLAGS", "")
    if count == _provided or chosen:
        return
    process.import_for_good("jax")
    import jax
    from jax.extend.backend import clear_backends

    if jax.config.values["jax_num_cpu_devices"] not in (-1, _provided):
        return
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:  # JAX has started, in an earlier run.
        if jax.default_backend() != "cpu":
            return
        clear_backends()
        jax.config.update("jax_num_cpu_devices", count)
    _provided = count

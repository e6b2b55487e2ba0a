"""Turn a graph into a memory-mapped store, which `data.path=DIR` then reads.

examples:
  nearhop prepare data=cora out=cora-store
  nearhop prepare data.path=graph.npz out=store reorder=true
  nearhop prepare data.path=graph.npz out=store pool.devices=8
"""

import time
from dataclasses import dataclass

from nearhop.cli.graphs import DataConfig, anchored
from nearhop.cli.job import Job
from nearhop.cli.pool import Devices, Method
from nearhop.cli.typed import Flag, Text
from nearhop.errors import NearhopError


@dataclass(frozen=True)
class PartitionConfig:
    devices: Devices
    partition: Method


@dataclass(frozen=True)
class Config:
    data: DataConfig
    out: Text
    reorder: Flag
    overwrite: Flag
    pool: PartitionConfig

    def __post_init__(self) -> None:
        if self.data.normalize:
            raise NearhopError(
                "a store keeps the features as they are; set data.normalize when training instead"
            )
        for key in ("communities", "train_fraction"):
            if getattr(self.data, key) is not None:
                raise NearhopError(
                    f"a store keeps the graph as it is; set data.{key} when training"
                )


def run(config: Config, job: Job) -> None:
    from nearhop.data.store import prepare
    from nearhop.pool.partition import Partition

    started = time.perf_counter()
    data = anchored(config.data, job)
    out = job.path(config.out)
    print(f"preparing {data.source}", flush=True)
    pool = config.pool
    store = prepare(
        data.source,
        out,
        reorder=config.reorder,
        partition=Partition(pool.devices, pool.partition) if pool.devices > 1 else None,
        root=data.root,
        overwrite=config.overwrite,
        **data.options,
    )
    summary = (
        f"{store.num_nodes:,} nodes and {store.num_edges:,} edges, "
        f"{store.disk_bytes / 2**20:,.1f} MB on disk, {time.perf_counter() - started:,.1f} s"
    )
    print(*store.notes, summary, f"saved in {config.out}", sep="\n", flush=True)

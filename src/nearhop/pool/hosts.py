"""The devices of a pool, on one host or on several that JAX's distributed runtime has joined."""

import json
import socket
from collections.abc import Mapping
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from nearhop.errors import NearhopError


def join(
    coordinator: str | None = None,
    processes: int | None = None,
    process: int | None = None,
    *,
    cluster: str | None = None,
    timeout: int = 60,
) -> None:
    """`jax.distributed.initialize`, listening on no more addresses than the pool needs.

    Call it in every process, before JAX is first used. JAX aborts a process when another has not
    arrived, or has been silent, for `timeout` seconds.

    Args:
        coordinator: `HOST:PORT` of process 0, which listens there alone. Each process's CPU
            collectives listen only on its own address towards that host.
        cluster: Take the arguments that are None from "slurm", or with "auto" from any cluster
            that JAX detects. Without a `coordinator`, JAX chooses where to listen.
    """
    if cluster is None and None in (coordinator, processes, process):
        raise NearhopError("give the coordinator, the processes and the process, or a cluster")
    own = None if coordinator is None else _own_address(coordinator, listens=process == 0)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method={None: "deactivate", "auto": None}.get(cluster, cluster),
            initialization_timeout=timeout,
            heartbeat_timeout_seconds=timeout,
            coordinator_bind_address=coordinator,
        )
    except (KeyError, ValueError) as error:
        raise NearhopError(
            f"cannot join the other processes ({type(error).__name__}: {error}); start them with "
            "the cluster's launcher, or set pool.coordinator, pool.processes and pool.process"
        ) from error
    # JAX has no setting for gloo's address. It takes whatever the host's name resolves to, which
    # may be a public address, or a loopback one that no other host can reach.
    from jaxlib import _jax

    bound = partial(_jax.make_gloo_tcp_collectives, hostname=own)
    with patch.object(_jax, "make_gloo_tcp_collectives", bound):
        jax.devices()


def differences(facts: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each process's value of the facts on which they differ. All call it, with JSON values."""
    from jax.experimental.multihost_utils import process_allgather

    counts = [len(jax.local_devices(process)) for process in range(jax.process_count())]
    if len(set(counts)) > 1:  # Nothing can be gathered then.
        return {"the number of devices": counts}
    text = json.dumps(facts).encode()
    longest = process_allgather(np.int32(len(text))).max()
    texts = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    everyone = [json.loads(row.tobytes()) for row in texts]
    values = {key: [one.get(key) for one in everyone] for one in everyone for key in one}
    return {key: found for key, found in values.items() if found != found[:1] * len(found)}


def pool_devices(count: int) -> list[jax.Device]:
    """`count` devices, an equal share from each process, in the order of the processes."""
    processes = jax.process_count()
    if count % processes:
        raise NearhopError(
            f"pool.devices is {count}, which {processes} processes cannot share equally; "
            f"make it a multiple of {processes}"
        )
    share = count // processes
    found = [jax.local_devices(process) for process in range(processes)]
    if (fewest := min(map(len, found))) < share:
        kind = jax.default_backend()
        remedy = (
            f"call jax.config.update('jax_num_cpu_devices', {share}) before JAX is first used"
            if kind == "cpu"
            else "ask for fewer, or set JAX_PLATFORMS=cpu for virtual ones"
        )
        raise NearhopError(
            f"pool.devices={count} needs {share} {kind} devices in a process that has {fewest}; "
            + remedy
        )
    return [device for own in found for device in own[:share]]


def _own_address(coordinator: str, listens: bool) -> str:
    """The address from which this host reaches the coordinator. No packet is sent to find it."""
    host, _, port = coordinator.rpartition(":")
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port)[0]
        if listens:  # JAX would crash on an address that it cannot have.
            socket.create_server(address, family=family).close()
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            return probe.getsockname()[0]
    except (OSError, UnicodeError) as error:
        raise NearhopError(
            f"cannot use the coordinator {coordinator} ({error}); "
            "give HOST:PORT, with an address of process 0's host and a port that is free there"
        ) from error

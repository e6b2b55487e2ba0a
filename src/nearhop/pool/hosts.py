"""The devices of a pool, on one host or on several that JAX's distributed runtime has joined."""

import jax

from nearhop.errors import NearhopError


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

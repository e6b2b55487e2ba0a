"""How much memory the device has."""

import jax

from nearhop.data.memory import Memory, host_memory


def device_memory() -> Memory:
    """Of an accelerator, or else of the host."""
    if stats := jax.local_devices()[0].memory_stats():
        return Memory(stats["bytes_limit"], stats["bytes_limit"] - stats["bytes_in_use"])
    return host_memory()

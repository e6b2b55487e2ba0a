"""A run among several processes: meeting, agreeing to start, and ending when one of them fails."""

import ctypes
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

from nearhop.cli import process
from nearhop.cli.job import Job
from nearhop.cli.new_folders import remove_unused_folders
from nearhop.cli.pool import PoolConfig, provide_cpu_devices
from nearhop.cli.settings import flattened
from nearhop.cli.typed import unparse
from nearhop.errors import DivergedError, NearhopError

_GRACE_SECONDS = 5  # for processes that fail together to say why, before the first one leaves
_PER_HOST = re.compile(r"pool\.(process|coordinator|timeout)|data\..*")  # Data goes by content.
_LOST = (
    "another process of the pool has ended or fallen silent; see its output, and start all again"
)

_failures: list[str] = []
"""Why this process is out of step with the others, if it is."""


@contextmanager
def joined(pool: PoolConfig, job: Job) -> Iterator[bool]:
    """Join any other processes. The value is whether this is the first, which alone prints."""
    if not pool.distributed:
        yield True
        return
    if _failures:
        raise NearhopError("the processes are out of step since a run failed; start all again")
    process.import_for_good("jax")
    import jax

    try:
        if not jax.distributed.is_initialized():
            _meet(pool, job)
        first = jax.process_index() == 0
        with nullcontext() if first else redirect_stdout(io.StringIO()):
            yield first
    except DivergedError:  # Every process sees the same loss, so a sweep can go on.
        raise
    except BaseException as error:
        # At exit JAX waits for the others, which may be waiting for this one in a collective.
        lost = "Gloo" in str(error)
        _failures.append(_LOST if lost else str(error) or type(error).__name__)
        _later(_GRACE_SECONDS, None)
        if lost:
            raise NearhopError(_LOST) from error
        raise


def check_same(config: Any, graph: Any) -> None:
    """Refuse to start unless every process has this config and graph. Paths may differ."""
    if not config.pool.distributed:
        return
    from importlib.metadata import version

    from nearhop.data.fingerprint import fingerprint
    from nearhop.pool.hosts import differences, pool_devices

    facts = {k: v for k, v in flattened(unparse(config)).items() if not _PER_HOST.fullmatch(k)}
    facts |= {f"the version of {name}": version(name) for name in ("nearhop", "jax")}
    if found := differences(facts | {"the data's fingerprint": fingerprint(graph)}):
        listed = "; ".join(f"{key}: {', '.join(map(str, each))}" for key, each in found.items())
        raise NearhopError(
            f"the processes differ in {listed}; give every one the same settings and data"
        )
    pool_devices(config.pool.devices)  # Refuses a number that the processes cannot share.


def _meet(pool: PoolConfig, job: Job) -> None:
    import jax

    from nearhop.pool.hosts import join

    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    # JAX cannot start again once it has joined, so a sweep gets the most that it will need.
    most = max([pool.devices, *(n for n in job.choices("pool.devices") if isinstance(n, int))])
    provide_cpu_devices(most // (pool.processes or 1))
    waiting = _later(
        pool.timeout,
        f"not every process arrived within pool.timeout={pool.timeout} seconds; start them all "
        "with the same pool.coordinator and pool.processes, each with its own pool.process",
    )
    try:
        ctypes.CDLL(None).signal(signal.SIGABRT, _on_abort)
        join(
            pool.coordinator,
            pool.processes,
            pool.process,
            cluster=pool.cluster,
            timeout=pool.timeout,
        )
    finally:
        waiting.cancel()


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _on_abort(number: int) -> None:
    """JAX aborts on losing a process, and a handler set through `signal` would never get to run."""
    _leave(_failures[0] if _failures else f"JAX stopped, as above: most likely {_LOST}")


def _later(seconds: float, message: str | None) -> threading.Timer:
    timer = threading.Timer(seconds, _leave, [message])
    timer.daemon = True
    timer.start()
    return timer


def _leave(message: str | None) -> None:
    """End the process, whose main thread may be held inside JAX."""
    try:
        if message:
            print("nearhop:", message, file=sys.stderr, flush=True)
        remove_unused_folders()
    finally:
        os._exit(1)

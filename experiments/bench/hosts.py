"""Two hosts on one machine: network namespaces with cores of their own, and a slow link between.

A namespace lasts as long as the process that holds it, and takes its end of the link with it. So
nothing is left behind, even after a kill, and the machine's own network is never touched.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.launcher import NOT_INSTALLED, NoResultError

ADDRESSES = ("10.0.0.1", "10.0.0.2")
_TOOLS = ("unshare", "nsenter", "taskset", "ip", "tc")


def pinned(host: int) -> list[str]:
    """The words that run a command on one half of the cores."""
    cores = sorted(os.sched_getaffinity(0))
    half = max(len(cores) // 2, 1)
    own = cores[-half:] if host else cores[:half]
    return ["taskset", "--cpu-list", ",".join(map(str, own))]


@contextmanager
def two_hosts(gigabits: float) -> Iterator[list[list[str]]]:
    """For each host, the words that run a command on it. Each sends at most `gigabits` a second."""
    if os.geteuid() or not all(map(shutil.which, _TOOLS)):
        raise NoResultError(NOT_INSTALLED, f"run it as root, with {', '.join(_TOOLS)}")
    with ExitStack() as stack:
        holders = [stack.enter_context(_namespace()) for _ in ADDRESSES]
        inside = [["nsenter", "--target", holder, "--net"] for holder in holders]
        _run(inside[0], f"ip link add wire type veth peer name wire netns {holders[1]}")
        for host, address in zip(inside, ADDRESSES, strict=True):
            _run(host, f"ip address add {address}/24 dev wire")
            _run(host, "ip link set wire up")
            _run(host, "ip link set lo up")
            _run(
                host, f"tc qdisc add dev wire root tbf rate {gigabits}gbit burst 256kb latency 50ms"
            )
        yield [[*host, *pinned(number)] for number, host in enumerate(inside)]


@contextmanager
def _namespace() -> Iterator[str]:
    """The id of a process in a new namespace. It ends when its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    holder = ["unshare", "--net", "sh", "-c", "echo inside && exec cat"]
    with subprocess.Popen(holder, text=True, **pipes) as process:
        if (line := process.stdout.readline().strip()) != "inside":
            raise NoResultError(NOT_INSTALLED, f"cannot make a network namespace: {line}")
        yield str(process.pid)


def _run(host: list[str], line: str) -> None:
    done = subprocess.run([*host, *line.split()], capture_output=True, text=True)
    if done.returncode:
        raise NoResultError(NOT_INSTALLED, f"{line}: {done.stderr.strip()}")

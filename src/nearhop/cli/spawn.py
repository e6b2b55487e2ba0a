"""usage: nearhop spawn N train [KEY=VALUE ...] [-m]

Run a command in N processes on this host, joined into one pool over the loopback address.
`pool.devices` is N unless you give a multiple of it. On GPUs, each process takes one card.

example:
  nearhop spawn 2 train pool.devices=4
"""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack

from nearhop.errors import NearhopError

_GRACE_SECONDS = 10  # for the others to end by themselves, and tidy up, once one has failed
_OURS = ("pool.cluster", "pool.coordinator", "pool.processes", "pool.process")


def spawn(count: str = "--help", *words: str) -> None:
    if count in ("-h", "--help"):
        print(__doc__, end="")
        return
    if not count.isdecimal() or not 0 < int(count) < 2**11 or words[:1] != ("train",):
        raise NearhopError(
            "give a number of processes and then train, as in `nearhop spawn 2 train`"
        )
    keys = [word.lstrip("+").partition("=")[0] for word in words]
    if given := [key for key in keys if key in _OURS]:
        raise NearhopError(f"spawn sets {given[0]} itself; leave it out")
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = [f"pool.coordinator=127.0.0.1:{free.getsockname()[1]}", f"pool.processes={count}"]
    shared += [] if "pool.devices" in keys else [f"pool.devices={count}"]

    children: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, frame: object) -> None:
        for child in children:
            child.terminate()

    with ThreadPoolExecutor(int(count)) as threads, ExitStack() as stack:
        # On SIGTERM the processes save their progress. Ctrl-C reaches them from the terminal.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, pass_on))
        for number in range(int(count)):
            children.append(_start([*words, *shared], number))
            stack.callback(children[-1].kill)
        endings = [threads.submit(child.wait) for child in children]
        try:
            failed = next((ending for ending in as_completed(endings) if ending.result()), None)
        finally:
            wait(endings, _GRACE_SECONDS)
    if failed:
        status = failed.result()
        how = f"was ended by signal {-status}" if status < 0 else "stopped, as above"
        raise NearhopError(f"process {endings.index(failed)} of {count} {how}; all have now ended")


def _start(words: list[str], number: int) -> "subprocess.Popen[bytes]":
    env = os.environ | {"JAX_LOCAL_DEVICE_IDS": str(number)}
    if any(name.lower().endswith("_proxy") for name in env):  # The processes must meet directly.
        env["no_grpc_proxy"] = "127.0.0.1"
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "nearhop.cli", *words, f"pool.process={number}"],
        stdout=subprocess.DEVNULL if number else None,
        env=env,
    )

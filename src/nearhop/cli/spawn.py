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

    with ThreadPoolExecutor(int(count)) as threads, ExitStack() as stack:
        # Python's own answer to SIGTERM would leave the processes running.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminated))
        endings = {}
        for number in range(int(count)):
            child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "nearhop.cli",
                    *words,
                    *shared,
                    f"pool.process={number}",
                ],
                stdout=subprocess.DEVNULL if number else None,
                env=os.environ
                | {"JAX_LOCAL_DEVICE_IDS": str(number), "no_grpc_proxy": "127.0.0.1"},
            )
            stack.callback(child.kill)
            endings[threads.submit(child.wait)] = number
        try:
            failed = next((ending for ending in as_completed(endings) if ending.result()), None)
        except KeyboardInterrupt:  # The terminal has interrupted them too.
            wait(endings, _GRACE_SECONDS)
            raise
        wait(endings, _GRACE_SECONDS)
    if failed:
        status = failed.result()
        how = f"was killed by signal {-status}" if status < 0 else "failed, as above"
        raise NearhopError(f"process {endings[failed]} of {count} {how}, and the others have ended")


def _terminated(number: int, frame: object) -> None:
    raise SystemExit(128 + number)

"""A cell's process: `python -m bench.worker MODULE:FUNCTION JSON` prints one line of JSON."""

import json
import resource
import sys
import warnings
from pkgutil import resolve_name

from bench.measure import Work, proc_mb, time_steps, weigh_steps

PEER_MODULES = ("torch", "torch_geometric", "torch_sparse", "dgl")


def main(target: str, request: dict) -> None:
    # An allocation beyond this fails at once, where it would otherwise bring the machine down.
    limit = int(0.9 * proc_mb("meminfo", "MemAvailable") * 2**20)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    warnings.simplefilter("ignore")
    result = resolve_name(target)(**request["arguments"])
    if isinstance(result, Work):
        result = weigh_steps(result) if request["memory"] else time_steps(result, **request["pace"])
    versions = {name: sys.modules[name].__version__ for name in PEER_MODULES if name in sys.modules}
    print(json.dumps({**result, "versions": versions}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

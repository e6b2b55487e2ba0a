"""Time nearhop and its peers side by side, and write a table for each suite."""

import argparse
import re
import sys
import time
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from bench import suites
from bench.launcher import Launcher
from bench.runner import run_suite

SUITES = [module.name for module in iter_modules(suites.__path__)]
ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    add("--peers", type=Path, default=ROOT / "build/peers", help="made by install_peers.sh")
    add("--graphs", type=Path, default=ROOT / "build/graphs", help="missing ones are made here")
    add("--only", type=re.compile, default="", help="run cells whose 'ROW: CELL' has this regex")
    add("--seed", type=int, default=0, help="of the generated graphs")
    add("--out", type=Path, default=ROOT / "outputs" / time.strftime("benchmark_%Y-%m-%d_%H-%M-%S"))
    add("--stock-memory", action="store_true", help="epoch: peers' memory with the stock allocator")
    add("--tiny", action="store_true", help="check that the cells run, on a tiny graph")
    args = parser.parse_args()

    folders = args.peers.absolute(), args.graphs.absolute()
    launcher = Launcher(*folders, args.seed, args.tiny, args.stock_memory)
    failures = 0
    for name in args.suites:
        tables = import_module(f"bench.suites.{name}").tables(launcher)
        failures += run_suite(name, tables, launcher, args.only, args.out)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

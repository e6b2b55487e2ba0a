"""Run the studies, the accuracy recipes and the benchmarks, and write their tables and plots."""

import argparse
import sys
import time
from pathlib import Path

from benchmark import ROOT

from reproduce.plan import STEPS, Settings
from reproduce.steps import run_steps


def main() -> int:
    parser = argparse.ArgumentParser(prog="make reproduce", description=__doc__)
    add = parser.add_argument
    add("steps", nargs="*", choices=STEPS, metavar="STEP", help=f"only these: {', '.join(STEPS)}")
    add("--quick", action="store_true", help="a part of it, in minutes and with no peers")
    add("--out", type=Path, default=ROOT / "outputs" / time.strftime("reproduce_%Y-%m-%d_%H-%M-%S"))
    add("--peers", type=Path, help="as in benchmark.py")
    add("--graphs", type=Path, help="as in benchmark.py")
    args = parser.parse_args()
    try:
        args.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {args.out}: {error.strerror}; give a new folder as --out")

    places = [f"--{key}={path}" for key in ("peers", "graphs") if (path := getattr(args, key))]
    settings = Settings(args.quick, places)
    chosen = [name for name in STEPS if name in (args.steps or STEPS)]
    steps = ((name, STEPS[name](args.out / name, settings)) for name in chosen)
    return 0 if run_steps(steps, args.out, args.quick) else 1


if __name__ == "__main__":
    sys.exit(main())

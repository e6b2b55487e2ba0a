"""The `nearhop` command: choose a subcommand, and turn how it ends into an exit status."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from nearhop.cli.arguments import parse_arguments
from nearhop.cli.process import keep_freed_memory
from nearhop.cli.suggestions import suggest
from nearhop.errors import NearhopError

# Command NAME is configured by conf/NAME.yaml and lives in commands/NAME.py, which has a dataclass
# `Config` and a function `run(config, job)`. It imports JAX only in `run`, so mistakes fail fast.
COMMANDS = {
    "train": "Train a model on a graph, and save the run in a folder",
    "predict": "Run a trained model over every node of a graph, and write a table",
    "prepare": "Turn a graph into a memory-mapped store",
    "profile": "Show where a run's time goes, by stage and class of kernel",
    "project": "Project the epoch time of pools of other sizes, on a given fabric",
    "report": "Turn sweeps into a table of models by data sets",
    "spawn": "Run `train` in several processes on this host, as one pool",
}

HELP = """\
usage: nearhop COMMAND [KEY=VALUE ...] [-m]

Graph neural networks in JAX, on generated kernels.

commands:
{commands}

`nearhop train` alone trains on a generated graph, with no download.
`nearhop COMMAND --help` lists a command's keys. `nearhop --version` prints the version."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line. A mistake of the user's is one line on stderr, and status 1."""
    earlier = signal.signal(signal.SIGTERM, _terminate)
    try:
        _dispatch(*(sys.argv[1:] if argv is None else argv))
    except NearhopError as error:
        print("nearhop:", *str(error).split(), file=sys.stderr)
        return 1
    except SystemExit as stop:  # from argparse and Hydra, once they have printed what was asked
        if stop.code:
            raise
    except KeyboardInterrupt as stop:
        print("nearhop: interrupted", file=sys.stderr)
        return 143 if isinstance(stop, _Terminated) else 130
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which ends the command as Ctrl-C does."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


def _dispatch(name: str = "--help", *words: str) -> None:
    if name in ("-h", "--help", "help"):
        print(HELP.format(commands="\n".join(f"  {n:9} {s}" for n, s in COMMANDS.items())))
    elif name == "--version":
        print("nearhop", import_module("importlib.metadata").version("nearhop"))
    elif name == "spawn":  # It only starts other commands, and has no config.
        import_module("nearhop.cli.spawn").spawn(*words)
    elif name not in COMMANDS:
        raise NearhopError(f"there is no command {name!r}; {suggest(name, COMMANDS)}")
    else:
        keep_freed_memory()
        command = import_module(f"nearhop.cli.commands.{name}")
        hydra_arguments = parse_arguments(name, command.__doc__ or "", words)
        import_module("nearhop.cli.launch").launch(name, command, hydra_arguments)

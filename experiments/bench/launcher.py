"""Starting the fresh process that measures a cell."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.measure import timed

NEARHOP = (sys.executable, "-m", "nearhop.cli")
# glibc otherwise unmaps large blocks, and faulting them in again can take half of a step.
TUNED_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}
_UNSET = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR", *TUNED_ALLOCATOR}
_NO_MEMORY = re.compile(
    r"MemoryError|bad_alloc|RESOURCE_EXHAUSTED|out of memory|can('t|not) allocate", re.IGNORECASE
)
NOT_INSTALLED, OUT_OF_MEMORY, FAILED = "not installed", "out of memory", "failed"


class NoResultError(Exception):
    """A cell has no figures. `status` stands in the table, and `detail` below it."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(f"{status}: {detail}")
        self.status, self.detail = status, detail


def environment(**settings: object) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _UNSET}
    return kept | {name: str(value) for name, value in settings.items()}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nearhop-benchmark-") as folder:
        yield Path(folder)


def run_process(command: list, cache: Path | None, **settings: object) -> tuple[str, float]:
    """The output and the wall time of `command`. With no `cache`, nearhop gets an empty one."""
    with scratch_folder() as empty:
        env = environment(NEARHOP_CACHE=cache or empty, JAX_PLATFORMS="cpu", **settings)
        done, seconds = timed(
            lambda: subprocess.run(command, env=env, capture_output=True, text=True)
        )
    if done.returncode:
        detail = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
        if _NO_MEMORY.search(done.stderr):
            raise NoResultError(OUT_OF_MEMORY, detail)
        print(done.stderr[-3000:], file=sys.stderr)
        raise NoResultError(FAILED, detail)
    return done.stdout, seconds


@dataclass(frozen=True)
class Launcher:
    """The command line's settings, and the ways to start a cell with them."""

    peers: Path
    graphs: Path
    seed: int = 0
    tiny: bool = False
    stock_memory: bool = False

    def python(self, peer: str | None) -> str:
        if peer is None:
            return sys.executable
        if not (path := self.peers / peer / "bin/python").exists():
            raise NoResultError(NOT_INSTALLED, "run experiments/install_peers.sh, or give --peers")
        return str(path)

    def graph(self, name: str) -> str:
        """The path of a benchmark graph, which is made if it is missing."""
        name = "tiny" if self.tiny else name
        path = self.graphs / (f"{name}-seed{self.seed}.npz" if self.seed else f"{name}.npz")
        if not path.exists():
            print(f"making {path}", flush=True)
            self.call("bench.graphs:write_graph", name=name, seed=self.seed, path=str(path))
        return str(path)

    def call(
        self,
        target: str,
        peer: str | None = None,
        *,
        memory: bool = False,
        least: int = 6,
        cache: Path | None = None,
        **arguments: object,
    ) -> dict:
        """Run `MODULE:FUNCTION(**arguments)` under a peer's Python, or this one.

        The `Work` that it returns is timed for `least` steps or more with the tuned allocator or,
        with `memory`, weighed with the stock one. An argument `graph` is a graph's name here and
        its path there.
        """
        python = self.python(peer)
        if "graph" in arguments:
            arguments["graph"] = self.graph(arguments["graph"])
        pace = {"least": least, "scale": 0.01 if self.tiny else 1}
        request = json.dumps({"arguments": arguments, "memory": memory, "pace": pace})
        command = [python, "-m", "bench.worker", target, request]
        settings = {"PYTHONPATH": Path(__file__).parents[1], "DGLBACKEND": "pytorch"}

        def attempt(allocator: dict[str, str]) -> dict:
            output, seconds = run_process(command, cache, **settings, **allocator)
            return json.loads(output.splitlines()[-1]) | {"process_seconds": seconds}

        try:
            return attempt({} if memory else TUNED_ALLOCATOR)
        except NoResultError as error:
            if memory or error.status != OUT_OF_MEMORY:
                raise
        # A heap that is never trimmed can outgrow a machine in which the work itself fits.
        return attempt({}) | {
            "note": "out of memory with the tuned allocator; timed with the stock"
        }

    def train(self, *overrides: str, cache: Path | None = None, **settings: object) -> list[dict]:
        """The result.json of each run of `nearhop train`, which tunes its own allocator."""
        return _results("train", "result.json", overrides, cache, settings)

    def profile(self, *overrides: str) -> list[dict]:
        """The profile.json of each run of `nearhop profile`."""
        return _results("profile", "profile.json", overrides, None, {})


def _results(
    command: str, file: str, overrides: tuple[str, ...], cache: Path | None, settings: dict
) -> list[dict]:
    with scratch_folder() as folder:
        places = [f"hydra.{mode}.dir={folder}/runs" for mode in ("run", "sweep")]
        _, seconds = run_process([*NEARHOP, command, *overrides, *places], cache, **settings)
        results = [json.loads(found.read_text()) for found in sorted(folder.rglob(file))]
    return [result | {"process_seconds": seconds} for result in results]

"""A stage's process: `python -m gpu_check.stage MODULE:FUNCTION JSON FILE`.

The function yields (row, cell, measure). Each result is added to FILE as soon as it is known, so a
stage that is stopped loses nothing.
"""

import json
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name

from bench.launcher import FAILED, NOT_INSTALLED, OUT_OF_MEMORY
from bench.measure import steady, timed

Cells = Iterable[tuple[str, str, Callable[[], dict]]]


def seconds(call: Callable[[], object], wait: Callable[[object], object]) -> float:
    """The steady time of a call. Calls are queued for 20 ms at a time, so the card never idles."""

    def batch(calls: int) -> float:
        def queue() -> None:
            for _ in range(calls):
                result = call()
            wait(result)

        return timed(queue)[1] / calls

    batch(1)
    calls = max(1, min(50, int(0.02 / batch(1))))
    return steady([batch(calls) for _ in range(6)])


def attempt(measure: Callable[[], dict]) -> dict:
    try:
        return measure()
    except ModuleNotFoundError as error:
        return {"status": NOT_INSTALLED, "detail": str(error)}
    except Exception as error:
        traceback.print_exc()
        full = "out of memory" in str(error).lower() or "RESOURCE_EXHAUSTED" in str(error)
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return {"status": OUT_OF_MEMORY if full else FAILED, "detail": detail}


def record(cells: Cells, path: Path) -> None:
    for row, cell, measure in cells:
        line = json.dumps([row, cell, attempt(measure)])
        with path.open("a") as file:
            file.write(line + "\n")


if __name__ == "__main__":
    record(resolve_name(sys.argv[1])(**json.loads(sys.argv[2])), Path(sys.argv[3]))

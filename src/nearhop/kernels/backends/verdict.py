"""What `make gpu-check` found on each kind of card, which decides `kernel="auto"` there."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import llvmlite

from nearhop.kernels.codegen.native import cache_folder

FORMAT = 1


def path(card: str) -> Path:
    return cache_folder() / "gpu-check" / f"{re.sub(r'[^a-z0-9]+', '-', card.lower())}.json"


def record(card: str, passed: bool, speedup: float | None) -> Path:
    """`speedup` is XLA's time for a training epoch over that of the generated kernels."""
    verdict = {"format": FORMAT, "card": card, "code": _code(), "passed": passed}
    path(card).parent.mkdir(0o700, parents=True, exist_ok=True)
    path(card).write_text(json.dumps({**verdict, "speedup": speedup}, indent=2) + "\n")
    return path(card)


def prefers_generated(card: str) -> bool:
    """Whether this very code passed on `card`, and beat XLA. A damaged verdict counts as none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        verdict = json.loads(path(card).read_text())
        current = (verdict["format"], verdict["card"], verdict["code"]) == (FORMAT, card, _code())
        return bool(current and verdict["passed"] is True and verdict["speedup"] > 1)
    return False


@cache
def _code() -> str:
    """Changes whenever the generator, LLVM or JAX does."""
    digest = hashlib.sha256(f"{jax.__version__} {llvmlite.__version__}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]

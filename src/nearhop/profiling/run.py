"""Profile the very programs that `fit` would run."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax

from nearhop.errors import NearhopError
from nearhop.graph.validation import check_choice
from nearhop.profiling.measure import check_seconds, compiled_afresh, profile_step
from nearhop.profiling.result import Profile
from nearhop.training.ways import Ready, get_ready

MODES = ("training", "inference")


def profile(
    model: nn.Module, graph: Any, *, mode: str = "training", seconds: float = 1.0, **options: Any
) -> Profile:
    """Profile an epoch of "training", or the "inference" with which `fit` evaluates.

    Args:
        seconds: About how long to trace for. The whole takes 2.5 times that, after the set-up.
        options: Those of `fit` that choose the programs, such as `kernel`, `sampler` or `pool`.
    """
    check_choice("mode", mode, MODES)
    check_seconds(seconds)
    if jax.process_count() > 1:
        raise NearhopError("a profile is of one process; put the pool's devices on one host")
    with compiled_afresh():
        start = time.perf_counter()
        ready = get_ready(model, graph, **options)
        setup_seconds = time.perf_counter() - start
        with closing(ready.trainer) as trainer:
            step = _epochs(ready) if mode == "training" else _evaluations(ready)
            found = profile_step(step, seconds=seconds)
            measured = dict(trainer.measured())
    built = measured.pop("subgraph_seconds", None)
    once = {"setup": setup_seconds} | ({} if built is None else {"subgraph_build": built})
    notes = [*trainer.notes, *found.notes]
    if ready.setup.paths == "on_the_fly" and mode == "training":
        notes.append("Paths found on the fly have room for every edge, and all count as work.")
    return replace(found, once=once, measured=measured, notes=tuple(notes))


def _epochs(ready: Ready) -> Callable[[], object]:
    state = ready.state

    def step() -> object:
        nonlocal state
        state, loss = ready.trainer.epoch(state)
        return float(loss)  # waits as the training loop does

    return step


def _evaluations(ready: Ready) -> Callable[[], object]:
    if not len(ready.setup.task.held_out):
        raise NearhopError(
            "inference is profiled at the validation and test examples, and there are none; "
            "set val_mask or test_mask"
        )
    return lambda: ready.trainer.evaluate(ready.state.variables)

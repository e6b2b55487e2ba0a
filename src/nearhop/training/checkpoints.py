"""When a run is saved, and what a checkpoint must match to be resumed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nearhop.data.fingerprint import fingerprint
from nearhop.errors import NearhopError
from nearhop.training import checkpoint_format
from nearhop.training.interruptions import held_signals
from nearhop.training.loop import Progress
from nearhop.training.step import State


@dataclass(frozen=True)
class Checkpoints:
    """Where and how often `fit` saves its progress. Ctrl-C and SIGTERM also save, and then act.

    Attributes:
        folder: Holds the latest checkpoint. Of several processes, the first writes and all read.
        seconds: Save after an epoch if this long has passed since the last time.
        resume: Go on from the checkpoint, if there is one. Otherwise one that exists is an error.
            The graph, the seed and the state's shapes are checked, and the rest is up to you.
        data: The graph's fingerprint, which `fit` fills in.
    """

    folder: str | os.PathLike[str]
    seconds: float = 60.0
    resume: bool = False
    data: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.seconds, int | float) and self.seconds >= 0):
            raise NearhopError(f"seconds is {self.seconds!r}; give a number, 0 or more")

    def of(self, graph: Any) -> "Checkpoints":
        return replace(self, data=fingerprint(graph))

    def restore(self, state: State) -> Progress:
        """The saved progress, on the devices of the initial `state`, or else that of no epochs."""
        latest = checkpoint_format.latest(self._path)
        if latest is None:
            return Progress(state, None, [])
        if not self.resume:
            raise NearhopError(
                f"{self.folder} already has a checkpoint; pass resume=True, or another folder"
            )
        return checkpoint_format.read(latest, state, self._identity(state))

    @contextmanager
    def saving(self) -> Iterator[Callable[[Progress], None]]:
        """A function to call after each epoch, which saves when that is due."""
        saved, held = time.monotonic(), list[int]()

        def after_epoch(progress: Progress) -> None:
            nonlocal saved, held
            stop = _anywhere(bool(held))
            if jax.process_index() == 0 and (stop or time.monotonic() - saved >= self.seconds):
                checkpoint_format.write(self._path, progress, self._identity(progress.state))
                saved = time.monotonic()
            if stop:
                elsewhere = not held
                signals.close()
                if elsewhere:
                    raise KeyboardInterrupt
                held = signals.enter_context(held_signals())  # its own handler let it pass

        with ExitStack() as signals:
            held = signals.enter_context(held_signals())
            yield after_epoch

    @property
    def _path(self) -> Path:
        return Path(self.folder).expanduser().absolute()

    def _identity(self, state: State) -> dict[str, Any]:
        leaves = jax.tree.leaves_with_path(state)
        shapes = [f"{jax.tree_util.keystr(path)} {v.dtype}{v.shape}" for path, v in leaves]
        return {"graph": self.data, "seed": int(state.seed), "model or optimiser": shapes}


def _anywhere(flag: bool) -> bool:
    """Whether any process has `flag` set. All must stop after the same epoch."""
    if jax.process_count() == 1:
        return flag
    from jax.experimental.multihost_utils import process_allgather

    return bool(process_allgather(np.bool_(flag)).any())

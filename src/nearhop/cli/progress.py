"""Show training as it goes: a bar on a terminal, and a few plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_LINES = 10
_LONGEST_SILENCE = 30.0  # seconds

OnEpoch = Callable[[Any], None]


def epoch_display(epochs: int) -> AbstractContextManager[OnEpoch]:
    """A context whose value is an `on_epoch` for `nearhop.fit`."""
    return _bar(epochs) if sys.stdout.isatty() else _lines(epochs)


@contextmanager
def _lines(epochs: int) -> Iterator[OnEpoch]:
    status, every, printed = _status(), max(epochs // _LINES, 1), time.monotonic()

    def show(epoch: Any) -> None:
        nonlocal printed
        if epoch.restored:
            status(epoch)
            return
        text, now = status(epoch), time.monotonic()
        if epoch.epoch == 1 or epoch.epoch % every == 0 or now - printed > _LONGEST_SILENCE:
            print(f"epoch {epoch.epoch:>{len(str(epochs))}}/{epochs}  {text}", flush=True)
            printed = now

    yield show


@contextmanager
def _bar(epochs: int) -> Iterator[OnEpoch]:
    from rich import progress

    status = _status()
    columns = (
        progress.TextColumn("epoch"),
        progress.MofNCompleteColumn(),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}"),
    )
    with progress.Progress(*columns, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("compiling", total=epochs)
        yield lambda epoch: bar.update(task, completed=epoch.epoch, description=status(epoch))


def _status() -> Callable[[Any], str]:
    """Describes an epoch, with the latest validation metric when that epoch has none."""
    validation = ""

    def describe(epoch: Any) -> str:
        nonlocal validation
        if epoch.val_metric is not None:
            validation = f"  validation {epoch.val_metric:.4f}"
        return f"loss {epoch.loss:.4f}{validation}"

    return describe

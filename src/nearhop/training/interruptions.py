"""Hold back Ctrl-C and SIGTERM until an epoch has ended and been saved."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Collect the two signals in a list, and hand the first to its own handler on the way out.

    Ctrl-C is not held a second after the first signal; sooner, it may be a wrapper's echo of it.
    Python delivers signals to the main thread only, so elsewhere the list stays empty.
    """
    held: list[int] = []
    first = math.inf
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()

    def hold(number: int, frame: Any) -> None:
        nonlocal first
        first = min(first, time.monotonic())
        if number == signal.SIGINT and time.monotonic() > first + 1:
            raise KeyboardInterrupt
        held.append(number)

    handlers = {number: signal.signal(number, hold) for number in numbers}
    try:
        yield held
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])

"""Work done ahead of its consumer, on other threads and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

THREADS = min(os.cpu_count() or 1, 8)
"""How many batches to sample at once. Each thread holds a number for every node."""


def prefetched[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`map(function, items)`, up to `threads + 1` results ahead. One thread works in order.

    An error in `function` is raised in the consumer. No thread ever waits for the consumer, so
    closing the generator waits only for the calls that are running.
    """
    pool = ThreadPoolExecutor(threads, "nearhop-prefetch")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

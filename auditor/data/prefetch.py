"""Reading ahead of the consumer, so that decoding overlaps inference."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

_AHEAD = 2


def prefetched(read: Callable[[Key], Item], keys: Iterable[Key]) -> Iterator[Item]:
    """`map(read, keys)`, computed a little ahead in one thread that ends with the iterator."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="auditor-data")
    pending: deque[Future[Item]] = deque()
    finished = False
    try:
        for key in keys:
            pending.append(pool.submit(read, key))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        finished = True
    finally:
        # The garbage collector may close an abandoned iterator from any thread, even the pool's.
        pool.shutdown(wait=finished, cancel_futures=True)

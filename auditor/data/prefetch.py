"""Working ahead of the consumer, so that decoding, inference and statistics overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


def prefetched(
    read: Callable[[Key], Item], keys: Iterable[Key], threads: int = 1
) -> Iterator[Item]:
    """`map(read, keys)`, computed a little ahead in threads that end with the iterator."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="auditor-data")
    pending: deque[Future[Item]] = deque()
    finished = False
    try:
        for key in keys:
            pending.append(pool.submit(read, key))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        finished = True
    finally:
        # The garbage collector may close an abandoned iterator from any thread, even the pool's.
        pool.shutdown(wait=finished, cancel_futures=True)

"""Worker processes, one a core. A task can be killed, and one that crashes takes no other with it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar, cast

import pebble
from loky import cpu_count
from loky.backend.context import get_context

Result = TypeVar("Result")

_MOST_WORKERS = 16  # each holds a compiler and an emulator, and a search has only tens of candidates


class Workers(Protocol):
    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Cancelling the future stops the task, even one that is running."""


class _LocalWorkers:
    def __init__(self, pool: pebble.ProcessPool) -> None:
        self._pool = pool

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return cast("Future[Result]", self._pool.schedule(task, list(arguments)))


@contextlib.contextmanager
def local_workers() -> Iterator[Workers]:
    count = min(int(os.environ.get("MAPO_WORKERS") or cpu_count()), _MOST_WORKERS)
    # Unlike spawn, loky's start method does not run the caller's script again; unlike fork, it is safe
    # beside threads.
    pool = pebble.ProcessPool(count, context=get_context("loky"))
    try:
        yield _LocalWorkers(pool)
    finally:
        pool.stop()
        pool.join()

"""Work on a second core, over data that is too large to send."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def in_child(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Start pure work in a fork, and give a function that waits for its result.

    Where there is one core, or the child fails or is killed for its memory, that function does the work itself.
    """
    if (os.cpu_count() or 1) < 2:
        yield work
        return
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        receiver.close()
        with suppress(BaseException):
            sender.send(work())

    def result() -> T:
        try:
            found: T = receiver.recv()
        except (EOFError, OSError):
            return work()
        return found

    child = context.Process(target=run, daemon=True)
    with receiver:
        with sender, suppress(OSError):
            child.start()
        try:
            yield result
        finally:
            if child.pid:
                child.kill()
                child.join()

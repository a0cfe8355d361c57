"""Sharing a machine's GPUs among its processes."""

import functools
import itertools
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


def card_turn() -> int:
    """Reserve and return the lowest number that no other running process of this user has reserved.

    Callers choose a GPU by this number. The reservation is a file lock, which ends with the process, so a worker that
    replaces a dead one gets the same GPU, whichever pool or cluster it belongs to.
    """
    return _held_turn()[0]


@functools.cache
def _held_turn() -> tuple[int, object]:
    for number in itertools.count():
        lock = FileLock(
            Path(tempfile.gettempdir(), f"receval-{Path.home().name}-card-{number}.lock"), thread_local=False
        )
        with suppress(Timeout):
            lock.acquire(timeout=0)
            return number, lock
    raise AssertionError

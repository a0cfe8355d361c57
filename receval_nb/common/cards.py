"""Sharing a machine's graphics cards among its processes."""

import functools
import itertools
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


def card_turn() -> int:
    """Return the lowest number that no other live process of this user holds. This process then holds it.

    A worker that replaces another so gets its card, whichever pool or cluster it belongs to.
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

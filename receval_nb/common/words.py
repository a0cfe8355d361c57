"""Counts and lists as they are written in a sentence."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    """Return a number with its noun, in the singular or the plural.

    >>> count(1, "user"), count(1200, "test query")
    ('1 user', '1,200 test queries')
    """
    plural = noun[:-1] + "ies" if re.search("[^aeiou]y$", noun) else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def share(part: int, whole: int, noun: str) -> str:
    """Return a count with its total and its percentage.

    >>> share(2, 3, "row")
    '2 of 3 rows (66.7%)'
    """
    return f"{part:,} of {count(whole, noun)} ({part / max(whole, 1):.1%})"


def listing(words: Iterable[object]) -> str:
    """Join words as a list in a sentence, with semicolons if the words contain commas.

    >>> listing(["a"]), listing([10, 20, 50])
    ('a', '10, 20 and 50')
    >>> listing(["BPR", "STEN", "STEN, wide"])
    'BPR; STEN; and STEN, wide'
    """
    *first, last = map(str, words)
    if len(first) > 1 and any(", " in each for each in (*first, last)):
        return f"{'; '.join(first)}; and {last}"
    return f"{', '.join(first)} and {last}" if first else last


def several(names: Iterable[object], noun: str) -> str:
    """List the names; or, if there are more than eight, give only their number.

    >>> several("ab", "model"), several(range(25), "model")
    ('a and b', '25 models')
    """
    listed = list(names)
    return listing(listed) if len(listed) <= 8 else count(len(listed), noun)


def shell_line(words: list[str]) -> str:
    """Return a command as this machine's shell takes it: cmd.exe on Windows, and a POSIX shell elsewhere."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)

"""Running another program: its output goes to a log, and none of its processes outlives the call."""

import contextlib
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from receval_nb.common.errors import InputError
from receval_nb.models.outside.file_states import executable

_LAST_LINES = 6
_LAST_CHARACTERS = 400


def run_program(name: str, arguments: Sequence[str], folder: Path, log: Path, timeout: float | None) -> None:
    """Run it in `folder`, without a shell. Raise an error with the log's last lines if it fails or takes too long."""
    if not (program := executable(arguments[0], folder)):
        raise InputError(f"{name} cannot start: there is no program {arguments[0]!r}. Give its path.")
    started: set[psutil.Process] = set()
    deadline = time.monotonic() + (timeout or float("inf"))
    with log.open("wb") as stream:
        process = psutil.Popen(
            [program, *arguments[1:]], cwd=folder, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream
        )
        pause = 0.005
        try:
            while process.poll() is None and time.monotonic() < deadline:
                # A process whose parent ends can no longer be traced to it, so they are noted as they appear.
                started |= descendants(process)
                time.sleep(pause := min(1.2 * pause, 0.1))
            code = process.poll()
        finally:
            kill([process, *started, *descendants(process)])
            process.wait()
    if code is None:
        raise InputError(f"{name} was stopped after its timeout of {timeout:g} s. Raise timeout. {last_lines(log)}")
    if code:
        raise InputError(f"{name} ended with the exit code {code}. {last_lines(log)}")


def last_lines(log: Path) -> str:
    with log.open("rb") as stream:
        stream.seek(max(log.stat().st_size - 8192, 0))
        lines = [line.strip() for line in stream.read().decode(errors="replace").splitlines() if line.strip()]
    if not lines:
        return "It printed nothing."
    return f"Its output is in {log}, and ends: {' | '.join(lines[-_LAST_LINES:])[-_LAST_CHARACTERS:]}"


def descendants(process: psutil.Process) -> set[psutil.Process]:
    try:
        return set(process.children(recursive=True))
    except psutil.Error:
        return set()


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()

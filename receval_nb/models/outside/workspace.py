"""Where programs run: a folder for each step, exports that all seeds share, and logs."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from receval_nb.io.files import inside

#: A folder's files, by their paths inside it.
Files = Mapping[str, bytes]


def read_files(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_files(files: Files, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        path = inside(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


@dataclass(frozen=True)
class Workspace:
    """A worker that cannot see these folders uses temporary ones of its own."""

    shared: Path
    #: The folder that keeps the logs in its `logs`, if there is one.
    cache: Path | None

    @contextmanager
    def step(self) -> Iterator[Path]:
        """An empty folder for one step of a program."""
        parent = self.shared if self.shared.is_dir() else None
        with tempfile.TemporaryDirectory(prefix="receval-", dir=parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def export(self, key: str, write: Callable[[Path], object], folder: Path) -> Path:
        """Fill `folder` with what `write` makes. That is made once for each key, and each step gets its own copy."""
        if not self.shared.is_dir():
            write(folder)
            return folder
        with FileLock(self.shared / f"{key}.lock"):
            if not (self.shared / key).exists():
                with self.step() as aside:
                    write(aside / key)
                    (aside / key).rename(self.shared / key)
        return shutil.copytree(self.shared / key, folder)

    def log(self, name: str) -> Path:
        """Return a file for a program's output. It outlasts the workspace, since messages point to it."""
        if self.cache:
            with suppress(OSError):
                (self.cache / "logs").mkdir(exist_ok=True)
                (self.cache / "logs" / name).write_bytes(b"")
                return self.cache / "logs" / name
        return Path(tempfile.mkdtemp(prefix="receval-logs-"), name)


class _Terminated(BaseException):
    """The process got SIGTERM."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the cleaning short
    raise _Terminated


@contextmanager
def shared_workspace(cache: Path | None) -> Iterator[Workspace]:
    """SIGTERM still ends the process, but only once its programs are stopped and its exports removed."""
    is_ours = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_ours:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        with tempfile.TemporaryDirectory(prefix="receval-", ignore_cleanup_errors=True) as folder:
            yield Workspace(Path(folder), cache)
    finally:
        if is_ours and signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)

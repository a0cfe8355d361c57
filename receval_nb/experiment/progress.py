"""Progress: a bar where a person is watching, and a plain line for each finished step elsewhere."""

import sys
import time

from tqdm import tqdm


def _is_watched() -> bool:
    """Whether a person is running this cell. JupyterLab accepts keyboard input for its kernel; papermill does not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


class Progress:
    """Counts `total` steps. The bar is text, so a notebook needs no widgets for it."""

    def __init__(self, total: int, *, quiet: bool) -> None:
        self._total = total
        self._done = 0
        self._quiet = quiet
        self._started: float | None = None
        self._stream = sys.stdout if _is_watched() else sys.stderr  # a notebook shows stderr as an alarm
        self._bar = tqdm(
            total=total,
            file=self._stream,
            disable=quiet or not (_is_watched() or sys.stderr.isatty()),
            bar_format="{percentage:3.0f}%|{bar:20}| {elapsed} {desc}",
            mininterval=0.2,
            miniters=0,
        )

    def start(self, label: str) -> None:
        self._started = time.monotonic()
        self._bar.set_description_str(f"{self._done}/{self._total} runs: {label}")

    def within(self, fraction: float) -> None:
        """Report how much of the current step is done."""
        self._bar.update(self._done + fraction - self._bar.n)

    def finish(self, label: str) -> None:
        self._done += 1
        seconds = "" if self._started is None else f" ({time.monotonic() - self._started:.1f} s)"
        self._started = None
        self._bar.n = self._done
        self._bar.set_description_str(f"{self._done}/{self._total} runs")
        if self._bar.disable:
            self.say(f"[{self._done}/{self._total}] {label}{seconds}")

    def say(self, line: str) -> None:
        if not self._quiet:
            tqdm.write(line, file=self._stream)
            self._stream.flush()

    def close(self) -> None:
        self._bar.close()

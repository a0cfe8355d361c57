"""Progress: a moving bar where a person is watching, and a plain line per finished step elsewhere."""

import html
import sys
import time

from IPython import get_ipython
from IPython.display import DisplayHandle
from tqdm import tqdm

from receval_nb.common.words import several


def is_watched() -> bool:
    """Whether a person is running this cell. JupyterLab accepts keyboard input for its kernel; papermill does not."""
    return bool(getattr(getattr(get_ipython(), "kernel", None), "_allow_stdin", False))


class Progress:
    """Counts `total` steps. The notebook bar is plain HTML, so it needs no widget extension."""

    def __init__(self, total: int, *, quiet: bool) -> None:
        self.total = total
        self.done = 0
        self.quiet = quiet
        self._label = ""
        self._drawn = 0.0
        self._started: float | None = None
        self._stored: list[str] = []
        watched = is_watched()
        self._handle = DisplayHandle() if watched and not quiet else None
        self._bar = tqdm(
            total=total,
            disable=quiet or watched or not sys.stderr.isatty(),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}",
            leave=False,
        )
        if self._handle:
            self._handle.display(self._bundle(0.0), raw=True, metadata={"receval": {"hidden": True}})

    def start(self, label: str) -> None:
        self._started = time.monotonic()
        self._show(label)

    def finish(self, label: str, *, stored: bool = False) -> None:
        """`stored` says that the step came from the store."""
        self.done += 1
        if stored:
            self._stored.append(label)
            label += ", cached: from the store"
        elif self._started is not None:
            label += f" ({time.monotonic() - self._started:.1f} s)"
        self._started = None
        self._show(label)
        if not self._handle and (self._bar.disable or stored):
            self.say(f"[{self.done}/{self.total}] {label}")

    def say(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(line, file=sys.stderr)
            sys.stderr.flush()

    def within(self, fraction: float) -> None:
        """Report how much of the current step is done."""
        if time.monotonic() - self._drawn < 0.2:
            return
        self._drawn = time.monotonic()
        if self._handle:
            self._handle.update(self._bundle(fraction), raw=True, metadata={"receval": {"hidden": True}})
        elif not self._bar.disable:
            self._bar.n = self.done + fraction
            self._bar.set_description_str(self._label)

    def close(self) -> None:
        self._bar.close()

    def _show(self, label: str) -> None:
        self._label = label
        self._drawn = 0.0
        self.within(0.0)

    def _bundle(self, fraction: float) -> dict[str, str]:
        text = f"{self.done}/{self.total} runs" + (f": {self._label}" if self.done < self.total else "")
        if self._stored:
            text += f". From the store: {several(self._stored, 'run')}"
        bar = f'<progress max="{self.total}" value="{self.done + fraction:.3f}"></progress>'
        return {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}

"""Progress: a moving bar where a person is watching, and a plain line per finished step elsewhere."""

import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from IPython import get_ipython
from IPython.display import DisplayHandle
from tqdm import tqdm


class Progress:
    """Counts `total` steps. The notebook bar is plain HTML, so it needs no widget extension."""

    def __init__(self, total: int, *, quiet: bool) -> None:
        self.total, self.done, self.quiet = total, 0, quiet
        self._label, self._drawn = "", 0.0
        # JupyterLab accepts keyboard input for its kernel; papermill and nbconvert do not.
        watched = getattr(getattr(get_ipython(), "kernel", None), "_allow_stdin", False)
        self._handle = DisplayHandle() if watched and not quiet else None
        self._bar = tqdm(
            total=total,
            disable=quiet or watched or not sys.stderr.isatty(),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}",
            leave=False,
        )
        if self._handle:
            self._handle.display(self._bundle(0.0), raw=True, metadata={"receval": {"hidden": True}})

    @contextmanager
    def step(self, label: str) -> Iterator[None]:
        self._label, self._drawn, started = label, 0.0, time.monotonic()
        self.within(0.0)
        yield
        self.finish(label, f" ({time.monotonic() - started:.1f} s)")

    def finish(self, label: str, remark: str = "") -> None:
        self.done += 1
        self._label, self._drawn = label, 0.0
        self.within(0.0)
        if not self.quiet and not self._handle and self._bar.disable:
            print(f"[{self.done}/{self.total}] {label}{remark}", file=sys.stderr, flush=True)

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

    def _bundle(self, fraction: float) -> dict[str, str]:
        text = f"{self.done}/{self.total} runs" + (f": {self._label}" if self.done < self.total else "")
        bar = f'<progress max="{self.total}" value="{self.done + fraction:.3f}"></progress>'
        return {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}

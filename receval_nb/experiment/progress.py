"""Progress: a bar where a person is watching, and a plain line for each finished step elsewhere."""

import sys
import time
from collections.abc import Callable, Sequence

from tqdm import tqdm

from receval_nb.common.words import count
from receval_nb.protocols.time_split import duration_in_words
from receval_nb.scoring.loop import EpochEnd

#: A run that may take longer than this says so.
_LONG_SECONDS = 600
#: A pace is judged only after this much work.
_SECONDS_TO_JUDGE = 20


def _is_watched() -> bool:
    """Whether a person is running this cell. JupyterLab accepts keyboard input for its kernel; papermill does not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


class Progress:
    """Counts `total` steps. The bar is text, so a notebook needs no widgets for it."""

    def __init__(self, total: int, *, quiet: bool, listeners: Sequence[Callable[[EpochEnd], object]] = ()) -> None:
        self._listeners = listeners
        self._total = total
        self._done = 0
        self._quiet = quiet
        self._scores: dict[tuple[str, int], str] = {}
        self._started: float | None = None
        #: For the forecast: when the work began, the steps that needed none, and the wait that was last announced.
        self._began, self._stored, self._announced = time.monotonic(), 0, _LONG_SECONDS / 2
        self._has_networks = False
        self._stream = sys.stdout if _is_watched() else sys.stderr  # a notebook shows stderr as an alarm
        self._bar = tqdm(
            total=total,
            file=self._stream,
            disable=quiet or not (_is_watched() or sys.stderr.isatty()),
            bar_format="|{bar:8}| {elapsed} {desc}",
            mininterval=0.2,
            miniters=0,
        )

    def start(self, label: str) -> None:
        self._started = time.monotonic()
        self._bar.set_description_str(f"{self._done}/{self._total} runs: {label}")

    def within(self, fraction: float) -> None:
        """Report how much of the current step is done."""
        self._bar.update(self._done + fraction - self._bar.n)
        self._announce_long_wait(fraction)

    def epoch(self, end: EpochEnd) -> None:
        """Show an epoch's loss, and the run's latest validation score."""
        self._has_networks |= bool(end.most)
        if end.validation is not None or end.epoch == 1:
            self._scores[end.model, end.seed] = "" if end.validation is None else f", validation {end.validation:.4f}"
        loss = f", loss {sum(end.losses.values()):.4g}" if end.losses else ""
        epoch = (
            f"epoch {end.epoch}{f'/{end.most}' if end.most else ''}{loss}{self._scores.get((end.model, end.seed), '')}"
        )
        if self._started is not None and end.most:
            self._bar.n = self._done + end.epoch / end.most
        self._bar.set_description_str(f"{self._done}/{self._total} runs: {end.model}, seed {end.seed}, {epoch}")
        for listener in self._listeners:
            listener(end)

    def finish(self, label: str, *, was_stored: bool = False) -> None:
        self._done += 1
        self._stored += was_stored
        seconds = "" if self._started is None else f" ({time.monotonic() - self._started:.1f} s)"
        self._started = None
        self._bar.n = self._done
        self._bar.set_description_str(f"{self._done}/{self._total} runs")
        if self._bar.disable:
            self.say(f"[{self._done}/{self._total}] {label}{seconds}")
        self._announce_long_wait(0)

    def _announce_long_wait(self, fraction: float) -> None:
        """Say how long the rest may take, at first and whenever that doubles. `Forecast` does so for networks."""
        elapsed, worked = time.monotonic() - self._began, self._done - self._stored + fraction
        if self._has_networks or elapsed < _SECONDS_TO_JUDGE or not worked:
            return
        seconds = elapsed / worked * (self._total - self._done - fraction)
        if seconds > 2 * self._announced:
            self._announced = seconds
            left = count(self._total - self._done, "run")
            self.say(f"At this pace, finishing {left} may take {duration_in_words(seconds, 's')}.")

    def say(self, line: str) -> None:
        if not self._quiet:
            tqdm.write(line, file=self._stream)
            self._stream.flush()

    def close(self) -> None:
        self._bar.close()


class Forecast:
    """Says how long a study's `fits` of networks may take: at the start, and whenever that doubles or halves."""

    def __init__(self, fits: int, workers: int) -> None:
        self._fits, self._workers = fits, workers
        self._lengths: list[float] = []
        self._said = _LONG_SECONDS / 2

    def __call__(self, end: EpochEnd) -> None:
        if not end.most or end.epoch != (1 if end.seconds > 60 else 2):  # a short first epoch is mostly setting up
            return
        self._lengths.append(end.seconds * end.most)
        seconds = self._fits * sum(self._lengths) / len(self._lengths) / self._workers
        if seconds > _LONG_SECONDS and not 0.5 < seconds / self._said < 2:
            self._said = seconds
            estimate = (
                f"At this pace, {count(self._fits, 'fit')} of networks take up to {duration_in_words(seconds, 's')}"
            )
            tqdm.write(
                f"{estimate}, less what the cache holds. Checks other than periods come on top.", file=sys.stderr
            )

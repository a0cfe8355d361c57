"""Doing jobs: here, in local processes, or on a Dask cluster. Workers need no shared disk."""

import concurrent.futures
import contextlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
from threadpoolctl import threadpool_limits

from receval_nb.common.errors import InputError, require_int
from receval_nb.common.versions import versions
from receval_nb.experiment.job import Done, Job
from receval_nb.experiment.progress import Progress
from receval_nb.io.files import study_folder
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.models.outside.program import descendants, kill
from receval_nb.protocols.fold import Fold
from receval_nb.scoring.loop import EpochEnd
from receval_nb.store.packages import is_users, kit_hash

#: `receval run --jobs` and `--scheduler` reach a notebook's kernel through this variable.
EXECUTOR_VARIABLE = "RECEVAL_EXECUTOR"
_POLL_SECONDS = 0.1
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# The threads of one worker would share its random state, and seeds would not repeat.
_ONE_AT_A_TIME = threading.Lock()


def wanted_executor(executor: Any) -> Any:
    """The checked argument, or what the command line asked for. None means this process."""
    if executor is None and (asked := os.environ.get(EXECUTOR_VARIABLE)):
        executor = int(asked) if asked.isdecimal() else asked
    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        raise InputError("Threads share torch's and NumPy's random state, so seeds would not repeat. Use processes.")
    if executor is None or hasattr(executor, "submit"):
        return executor
    if not isinstance(executor, str):
        return executor if require_int("executor, unless it is an address or an executor,", executor, 1) > 1 else None
    if importlib.util.find_spec("distributed") is None:
        raise InputError('A scheduler needs Dask. In the project\'s folder, run: pip install ".[cluster]"')
    return executor


def with_one_thread(neural: Mapping[str, Any] | None, executor: Any) -> dict[str, Any]:
    """Return the options for all networks. On workers, each has one thread unless they say otherwise."""
    return {**({} if executor is None else {"threads": 1}), **(neural or {})}


def spread(jobs: list[Job], executor: Any, bar: Progress) -> Iterator[tuple[Job, Done | Exception]]:
    """What came of each job, as it finishes. One that fails stops no other."""
    here = [job for job in jobs if executor is None or job.fit]
    for job in here:
        bar.start(job.label)
        yield _finished(job, partial(job.do, bar.epoch, bar.within), bar)
    if elsewhere := [job for job in jobs if executor is not None and not job.fit]:
        with _opened(executor) as pool, tempfile.TemporaryDirectory(prefix="receval-") as logs:
            for job, future in _completed(elsewhere, pool, Path(logs), bar):
                yield _finished(job, future.result, bar)


def _finished(job: Job, result: Callable[[], Done], bar: Progress) -> tuple[Job, Done | Exception]:
    try:
        done = result()
    except Exception as error:  # whatever the model raises
        bar.finish(f"{job.label} failed")
        if isinstance(error, concurrent.futures.BrokenExecutor) or type(error).__name__ == "KilledWorker":
            return job, InputError(
                f"A worker died before {job.label} was done, most often from running out of memory. Finished runs "
                "are in the cache, if there is one: run again to resume, with fewer workers."
            )
        return job, error
    bar.finish(f"{job.label}, scored with its stored fit" if done.was_loaded else job.label)
    return job, done


@contextmanager
def _opened(executor: Any) -> Iterator[Any]:
    if isinstance(executor, int):
        from loky import ProcessPoolExecutor  # unlike Python's own, it can send a class that a notebook defines

        # loky replaces a worker that has grown, as one does on importing torch. No run is lost, so it need not warn.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")
        pool = ProcessPoolExecutor(executor, env=_ONE_THREAD, initializer=_follow, initargs=(os.getpid(),))
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
    elif isinstance(executor, str):
        from distributed import Client

        try:
            client = Client(executor, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {executor} ({error}). Check the address.") from None
        with client:
            yield client
    else:
        yield executor


def _completed(jobs: list[Job], pool: Any, logs: Path, bar: Progress) -> Iterator[tuple[Job, Any]]:
    """A worker that sees `logs` tells of each epoch there. Any other's epochs come with its result."""
    is_exported = any(isinstance(job.model, OutsideModel) for job in jobs)
    folds = {id(fold): fold for job in jobs for fold in (job.trained, *job.tested)}
    sent: dict[int, Any] = {key: fold if is_exported else _without_data(fold) for key, fold in folds.items()}
    options = {}
    if hasattr(pool, "scheduler_info"):
        # As tasks, the splits travel once, and the scheduler can send them again when a worker dies.
        sent = {key: pool.submit(_Parcel(fold).open, pure=False) for key, fold in sent.items()}
        options = {"pure": False}
    with _own_modules_by_value():
        packed = [cloudpickle.dumps(replace(job, trained=None, tested=())) for job in jobs]  # type: ignore[arg-type]
    waiting = {}
    for number, (job, model) in enumerate(zip(jobs, packed, strict=True)):
        own = (sent[id(fold)] for fold in (job.trained, *job.tested))
        waiting[number] = pool.submit(_work, _code(), model, logs / str(number), *own, **options)
    told = dict.fromkeys(waiting, 0)
    try:
        while waiting:
            time.sleep(_POLL_SECONDS)
            for number, future in list(waiting.items()):
                is_done, log = future.done(), logs / str(number)
                epochs = (
                    [EpochEnd(*json.loads(line)) for line in log.read_text().split("\n")[:-1]] if log.exists() else []
                )
                with contextlib.suppress(Exception):  # a job's error is raised when its result is taken
                    epochs = future.result().epochs if is_done else epochs
                for epoch in epochs[told[number] :]:
                    bar.epoch(epoch)
                told[number] = len(epochs)
                if is_done:
                    yield jobs[number], waiting.pop(number)
    finally:
        for future in waiting.values():
            future.cancel()


def _without_data(fold: Fold) -> Fold:
    first_fit = fold.first_fit and _without_data(fold.first_fit)
    parts: dict[str, Any] = {field.name: getattr(fold, field.name) for field in fields(Fold)}
    parts.update(data=None, line=None, first_fit=first_fit)
    return Fold(**parts)


class _Parcel:
    """Keeps Dask from looking into a value, and rebuilding its dataclasses."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content


def _follow(parent: int) -> None:
    """Make this worker end with the process that started it, however that ends. Signals are for that process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, this is not passed on to the programs that it runs

    def watch() -> None:
        # On Windows, a process keeps its parent's number after that has ended, so getppid cannot tell.
        with contextlib.suppress(psutil.Error):
            followed = psutil.Process(parent)
            while followed.is_running() and followed.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        kill(descendants(psutil.Process()))
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _code() -> list[object]:
    return [kit_hash("experiment", "store", "scoring", "models", "nn"), versions() | {"python": sys.version_info[:2]}]


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Modules of the study's folder travel with the model: a worker may lack them, or hold an older copy."""
    here = str(study_folder()) + os.sep
    own = [
        module
        for name, module in list(sys.modules.items())
        if "." not in name
        and str(getattr(module, "__dict__", {}).get("__file__")).startswith(here)
        and is_users(name)
        and name == module.__name__
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _work(code: list[object], packed: bytes, log: Path, trained: Fold, *tested: Fold) -> Done:
    if code != _code():
        raise InputError("A worker has another version of receval or its libraries. Install the same, and restart it.")
    try:
        job = cloudpickle.loads(packed)
    except ImportError as error:
        raise InputError(f"A worker cannot load a model ({error}). Install that on the workers too.") from None
    epochs = []

    def on_epoch(epoch: EpochEnd) -> None:
        epochs.append(epoch)
        with contextlib.suppress(OSError), log.open("a") as stream:
            print(json.dumps(epoch), file=stream)

    with _ONE_AT_A_TIME, threadpool_limits(1):
        return replace(job, trained=trained, tested=tested).do(on_epoch)._replace(fit=None, epochs=epochs)

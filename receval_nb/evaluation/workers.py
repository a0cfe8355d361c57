"""Doing jobs: here, in local processes, or on a Dask cluster. Workers return runs, and need no shared disk."""

import concurrent.futures
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from threadpoolctl import threadpool_limits

from receval_nb.common.errors import InputError, require_int
from receval_nb.common.progress import Progress
from receval_nb.protocols.split import Split
from receval_nb.runs import scoring
from receval_nb.runs.identity import is_library, library_versions, models_hash, scoring_hash
from receval_nb.runs.interface import Scorer, is_deterministic
from receval_nb.runs.run import Run

#: `receval run --jobs` and `--scheduler` reach a notebook's kernel through this variable.
EXECUTOR_VARIABLE = "RECEVAL_EXECUTOR"
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# The threads of one worker would share its random state, and seeds would not repeat.
_ONE_AT_A_TIME = threading.Lock()


class Job(NamedTuple):
    """One fit, on the split `trained`, and a run for each of the splits `tested`."""

    trained: Split
    tested: list[Split]
    name: str
    model: Any
    seed: int

    @property
    def label(self) -> str:
        return self.name + ("" if is_deterministic(self.model) else f", seed {self.seed}")

    def do(self, tick: scoring.Tick | None = None) -> list[Run]:
        fitted, curve = scoring.fit(self.trained, self.name, self.model, self.seed, tick)
        return [
            Run(
                model=self.name,
                seed=self.seed,
                deterministic=is_deterministic(self.model),
                fingerprint=split.fingerprint,
                outcome=scoring.outcome(Scorer(self.name, fitted, split.train), split.test, tick),
                curve=tuple(curve),
                warnings=tuple(map(str, getattr(fitted, "warnings", ()))),
            )
            for split in self.tested
        ]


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


def spread(jobs: list[Job], executor: Any, bar: Progress) -> Iterator[tuple[Job, list[Run]]]:
    """Each job's runs, as it finishes. Elsewhere, a failure is raised only when the other jobs are in."""
    if executor is None or not jobs:
        for job in jobs:
            with bar.step(job.label):
                yield job, job.do(bar.within)
        return
    failures = []
    with _opened(executor) as pool:
        for job, future in _completed(jobs, pool):
            try:
                runs = future.result()
            except Exception as error:  # the other jobs' runs must still reach the cache
                failures.append((job, error))
            else:
                yield job, runs
                bar.finish(job.label)
    for job, failure in failures:
        if isinstance(failure, concurrent.futures.BrokenExecutor) or type(failure).__name__ == "KilledWorker":
            raise InputError(
                f"A worker died before {job.label} was done, most often from running out of memory. Finished runs "
                "are in the cache, if there is one: run again to resume, with fewer workers."
            ) from None
        raise failure


@contextmanager
def _opened(executor: Any) -> Iterator[Any]:
    if isinstance(executor, int):
        from loky import ProcessPoolExecutor  # unlike Python's own, it can send a class that a notebook defines

        pool = ProcessPoolExecutor(executor, env=_ONE_THREAD)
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


def _completed(jobs: list[Job], pool: Any) -> Iterator[tuple[Job, Any]]:
    splits = {id(split): split for job in jobs for split in (job.trained, *job.tested)}
    sent: dict[int, Any] = {key: replace(split, data=None) for key, split in splits.items()}  # type: ignore[arg-type]
    as_completed, options = concurrent.futures.as_completed, {}
    if hasattr(pool, "scheduler_info"):
        import distributed

        # As tasks, the splits travel once, and the scheduler can send them again when a worker dies.
        sent = {key: pool.submit(_Parcel(split).open, pure=False) for key, split in sent.items()}
        as_completed, options = lambda each: distributed.as_completed(each, loop=pool.loop), {"pure": False}  # type: ignore[assignment,misc]
    futures = {
        pool.submit(
            _work, _code(), _packed(job), *(sent[id(split)] for split in (job.trained, *job.tested)), **options
        ): job
        for job in jobs
    }
    try:
        for future in as_completed(list(futures)):
            yield futures[future], future
    finally:
        for future in futures:
            future.cancel()


class _Parcel:
    """Keeps Dask from looking into a value, and rebuilding its dataclasses."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content


def _code() -> list[str]:
    return [scoring_hash(), models_hash(), *library_versions()]


def _packed(job: Job) -> bytes:
    """Modules of the working folder travel with the model: a worker may lack them, or hold an older copy."""
    here = str(Path.cwd()) + os.sep
    own = [
        module
        for name, module in list(sys.modules.items())
        if "." not in name
        and str(getattr(module, "__dict__", {}).get("__file__")).startswith(here)
        and not is_library(name)
        and name == module.__name__
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps((job.name, job.model, job.seed))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _work(code: list[str], packed: bytes, trained: Split, *tested: Split) -> list[Run]:
    if code != _code():
        raise InputError("A worker has another version of receval or its libraries. Install the same, and restart it.")
    try:
        name, model, seed = cloudpickle.loads(packed)
    except ImportError as error:
        raise InputError(f"A worker cannot load a model ({error}). Install that on the workers too.") from None
    with _ONE_AT_A_TIME, threadpool_limits(1):
        return Job(trained, list(tested), name, model, seed).do()

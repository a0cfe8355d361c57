"""Running jobs, one after another. A failure is recorded and the next job starts."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from receval_nb.batch.plan import Job, Plan
from receval_nb.batch.render import render_notebook, require_finished
from receval_nb.common.errors import InputError
from receval_nb.common.files import write_text
from receval_nb.evaluation.workers import EXECUTOR_VARIABLE
from receval_nb.notebook import NOTEBOOK_VARIABLE
from receval_nb.report.blind import scrub
from receval_nb.report.folder import RESULTS, clear, replace_page, stored_results
from receval_nb.report.page import render_index

_ERROR = "error.txt"


@dataclass(frozen=True)
class Entry:
    """A job's line on the index page. `state` is "finished", "failed" or "not run"."""

    name: str
    state: str
    summary: str = ""
    simulated: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kernel:
    """The most seconds that one cell may take; and a number of processes, or a scheduler's address, for the runs."""

    timeout: int | None = None
    executor: str = ""


def run_plan(plan: Plan, *, kernel: Kernel, say: Callable[[str], object]) -> list[Entry]:
    for job in plan.jobs:
        if _executed(job).exists() and _executed(job).samefile(job.notebook):
            raise InputError(f"The executed notebook would overwrite {job.notebook}. Choose another --out folder.")
    entries = [Entry(job.name, "not run") for job in plan.jobs]
    for job in plan.jobs:  # now, so that a batch that is killed leaves no old results among its new ones
        clear(job.folder)
        for path in (_executed(job), _executed(job, ".failed"), job.folder / _ERROR):
            path.unlink(missing_ok=True)
    _write_index(plan, entries)
    for i, job in enumerate(plan.jobs):
        say(f"Running {job.name}")
        if failure := _run_job(job, kernel):
            clear(job.folder)
            write_text(job.folder / _ERROR, failure + "\n")
            say(f"{job.name} failed: {failure}")
            entries[i] = Entry(job.name, "failed", scrub(failure))
        else:
            stored = stored_results(job.folder)
            simulated = stored.get("dataset", {}).get("simulated", False)
            entries[i] = Entry(
                job.name, "finished", stored.get("finding", ""), simulated, tuple(stored.get("warnings", ()))
            )
        _write_index(plan, entries)
    return entries


def _executed(job: Job, suffix: str = "") -> Path:
    return job.folder / f"{job.notebook.stem}{suffix}.ipynb"


def _write_index(plan: Plan, entries: list[Entry]) -> None:
    if plan.title is not None:
        write_text(plan.folder / "index.html", render_index(plan.title, entries))


def _run_job(job: Job, kernel: Kernel) -> str:
    """The reason for failure, or nothing. papermill's own record cannot be trusted after a kill."""
    with tempfile.TemporaryDirectory() as aside:
        running, failure = Path(aside, "running.ipynb"), ""
        try:
            _execute(job, running, kernel)
            executed = nbformat.read(running, as_version=4)
            require_finished(executed)
            if "out_dir" in job.parameters and not (job.folder / RESULTS).exists():
                raise InputError(f"The notebook wrote no {RESULTS}. End it with report.save(out_dir).")
            replace_page(job.folder, render_notebook(executed, job.name))
        except papermill.PapermillExecutionError as error:
            failure = (
                error.evalue
                if error.ename == "InputError"
                else f"{error.ename}: {error.evalue} (cell {error.exec_count} of {_executed(job, '.failed').name})"
            )
        except DeadKernelError:
            failure = (
                "The kernel died, most often from running out of memory. Finished runs are in the cache: run "
                "again to resume."
            )
        except CellTimeoutError:
            failure = f"A cell ran for more than {kernel.timeout} s. Raise --timeout; finished runs are in the cache."
        except Exception as error:  # whatever went wrong, the other jobs still run
            failure = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if running.exists():
            write_text(_executed(job, ".failed" if failure else ""), running.read_text(encoding="utf-8"))
    if not failure and (job.folder / RESULTS).exists():
        (job.folder / RESULTS).touch()
    return failure


def _execute(job: Job, output: Path, kernel: Kernel) -> None:
    class OwnKernel(AsyncKernelManager):
        """This interpreter, whatever kernels are installed and whichever one the notebook names."""

        def __init__(self, **options: Any) -> None:
            # A private socket is closed to other users of the machine, as a TCP port is not.
            private = (
                {"transport": "ipc", "ip": str(output.with_name("k"))}
                if os.name == "posix" and len(str(output)) < 90
                else {}
            )
            super().__init__(**options, **private, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            environment = {**os.environ, NOTEBOOK_VARIABLE: str(job.notebook)}
            environment |= {EXECUTOR_VARIABLE: kernel.executor} if kernel.executor else {}
            await super().start_kernel(**options, env=environment)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # papermill treats braces in paths as format fields, so it is given none of the user's.
    papermill.execute_notebook(
        nbformat.read(job.notebook, as_version=4),
        str(output).replace("{", "{{").replace("}", "}}"),
        parameters=dict(job.parameters),
        kernel_name="python3",
        language="python",
        progress_bar=False,
        execution_timeout=kernel.timeout,
        stderr_file=sys.stderr,
        kernel_manager_class=OwnKernel,
    )

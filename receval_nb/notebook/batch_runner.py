"""Running a batch's entries, one after another. A failure is recorded and the next entry starts."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from receval_nb.common.errors import FailedRunsError, InputError
from receval_nb.experiment.workers import EXECUTOR_VARIABLE
from receval_nb.io.files import write_text
from receval_nb.notebook.batch_plan import Entry, Kernel, Plan
from receval_nb.notebook.notebook_parameters import NOTEBOOK_VARIABLE
from receval_nb.notebook.render import render_notebook, require_finished
from receval_nb.report.across.paper import across
from receval_nb.report.anonymise import scrub
from receval_nb.report.page import render_entries, render_page
from receval_nb.report.saved import folder
from receval_nb.report.section import Section

_WITHHELD = "The reason was shown in the terminal. It is left out here, since it may quote ids."


@dataclass(frozen=True)
class Status:
    """An entry's line on the index page. `state` is "finished", "incomplete", "failed" or "not run"."""

    name: str
    state: str
    summary: str = ""
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    checklist: tuple[Mapping[str, str], ...] = ()


def run_plan(plan: Plan, chosen: Sequence[Entry], *, kernel: Kernel, say: Callable[[str], object]) -> list[Status]:
    """Run the chosen entries. The index shows the plan's others as their folders are."""
    for entry in chosen:
        if (same := entry.folder / entry.notebook.name).exists() and same.samefile(entry.notebook):
            raise InputError(f"The executed notebook would overwrite {entry.notebook}. Choose another --out folder.")
    statuses = []
    with ExitStack() as locks:
        for entry in chosen:
            locks.enter_context(folder.locked(entry.folder, patience=0))
        for entry in chosen:  # now, so that a batch that is killed leaves no old results among its new ones
            _forget_failure(entry.folder)
            folder.set_aside(entry.folder, ids=entry.ids)
        _write_index(plan)
        for entry in chosen:
            say(f"Running {entry.name}")
            if failure := _run_entry(entry, kernel, index=plan.title is not None):
                say(f"{entry.name} failed: {failure}")
                with suppress(OSError):  # such as a full disk, which has just been said
                    write_text(
                        entry.folder / folder.free_name(entry.folder, "error.txt"),
                        f"{folder.FAILED}{failure if entry.ids else _WITHHELD}\n",
                    )
            statuses.append(Status(entry.name, "failed") if failure else _status(entry))
            _write_index(plan, compared=entry is chosen[-1])
    return statuses


def _status(entry: Entry) -> Status:
    if stored := folder.stored_results(entry.folder):
        state = "incomplete" if stored.get("failures") else "finished"
        warnings, checklist = stored.get("own_warnings", stored["warnings"]), stored.get("checklist", ())
        return Status(
            entry.name, state, stored["finding"], stored["dataset"]["simulated"], tuple(warnings), tuple(checklist)
        )
    for path in folder.error_files(entry.folder):
        return Status(entry.name, "failed", scrub(path.read_text(encoding="utf-8").removeprefix(folder.FAILED)))
    return Status(entry.name, "finished" if folder.is_page(entry.folder / folder.PAGE) else "not run")


def _write_index(plan: Plan, *, compared: bool = False) -> None:
    """Once the batch is over, it opens with its reports `compared`."""
    if plan.title is None:
        return
    statuses = [_status(entry) for entry in plan.entries]
    reports = [entry.folder for entry in plan.entries if "summary" in folder.stored_results(entry.folder)]
    parts = [render_entries(statuses)]
    if compared and len(reports) > 1:
        try:
            parts = [*(section.rendered for section in across(reports).sections), *parts]
        except InputError as error:
            parts.append(Section("main", "No main table", [scrub(str(error))], shown=1).rendered)
    kinds = {status.simulated for status in statuses if status.state in ("finished", "incomplete")}
    simulated = "some" if len(kinds) > 1 else True in kinds
    folder.write_page(plan.folder / folder.INDEX, render_page(plan.title, parts, simulated=simulated))


def _forget_failure(place: Path) -> None:
    notebooks = [path for path in folder.executed_notebooks(place) if ".failed." in path.name]
    errors = folder.error_files(place)
    if notebooks and not errors:  # release 1 did not mark the file
        errors = [place / "error.txt"]
    for path in [*errors, *notebooks]:
        path.unlink(missing_ok=True)


def _run_entry(entry: Entry, kernel: Kernel, *, index: bool) -> str:
    """The reason for failure, or nothing. papermill's own record cannot be trusted after a kill."""
    with tempfile.TemporaryDirectory() as aside:
        running = Path(aside, folder.RUNNING)
        try:
            _execute(entry, running, kernel)
            executed = nbformat.read(running, as_version=4)
            require_finished(executed)
            if "out_dir" in entry.parameters and not folder.stored_results(entry.folder):
                raise InputError(f"The notebook wrote no {folder.RESULTS}. End it with report.save(out_dir).")
            ids = folder.stored_results(entry.folder).get("ids", entry.ids)
            _keep_notebook(running, entry.folder, entry.notebook.name, outputs=ids)
            folder.write_page(entry.folder / folder.PAGE, render_notebook(executed, entry.name, index=index))
        except Exception as error:  # whatever went wrong, the other entries still run
            folder.discard(entry.folder)
            name = f"{entry.notebook.stem}.failed.ipynb"
            with suppress(OSError, ValueError):
                _keep_notebook(running, entry.folder, name, outputs=entry.ids)
            return _reason(error, name, kernel)
    return ""


def _keep_notebook(running: Path, place: Path, name: str, *, outputs: bool) -> None:
    notebook = nbformat.read(running, as_version=4)
    for cell in notebook.cells:
        if not outputs and "outputs" in cell:  # any of them may show ids
            cell.outputs = []
    notebook.metadata["receval_cells"] = folder.cells_hash(notebook)
    write_text(place / folder.free_name(place, name), nbformat.writes(notebook))


def _reason(error: Exception, notebook: str, kernel: Kernel) -> str:
    if isinstance(error, papermill.PapermillExecutionError):
        if error.ename == InputError.__name__:
            return error.evalue
        return f"{error.ename}: {error.evalue} (cell {error.exec_count} of {notebook})"
    if isinstance(error, DeadKernelError):
        return (
            "The kernel died, most often from running out of memory. "
            "Finished runs are in the cache: run again to resume."
        )
    if isinstance(error, CellTimeoutError):
        return f"A cell ran for more than {kernel.timeout} s. Raise --timeout; finished runs are in the cache."
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _execute(entry: Entry, output: Path, kernel: Kernel) -> None:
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
            environment = {**os.environ, NOTEBOOK_VARIABLE: str(entry.notebook)}
            environment[folder.LOCKED_VARIABLE] = str(entry.folder.resolve())
            # In JupyterLab, a notebook can import the modules beside it.
            importable = [os.environ.get("PYTHONPATH"), str(entry.notebook.parent)]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, importable))
            environment |= {EXECUTOR_VARIABLE: kernel.executor} if kernel.executor else {}
            await super().start_kernel(**options, env=environment)

        async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
            interrupted = isinstance(sys.exception(), KeyboardInterrupt)
            if interrupted:  # the abandoned task of the running cell would report the death that follows
                asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
            # Asked politely, a kernel that is at work would first print the traceback of its interruption.
            await super().shutdown_kernel(now or interrupted, restart)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        # papermill treats braces in paths as format fields, so it is given none of the user's.
        papermill.execute_notebook(
            nbformat.read(entry.notebook, as_version=4),
            str(output).replace("{", "{{").replace("}", "}}"),
            parameters=dict(entry.parameters),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            execution_timeout=kernel.timeout,
            stderr_file=sys.stderr,
            kernel_manager_class=OwnKernel,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename != FailedRunsError.__name__:  # after that one, the report is written, and names the runs
            raise

"""Running a batch's entries, one after another. A failure is recorded and the next entry starts."""

import asyncio
import functools
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbconvert.filters import strip_ansi

from receval_nb.common.errors import FailedRunsError, InputError
from receval_nb.experiment.workers import EXECUTOR_VARIABLE
from receval_nb.io.files import write_text
from receval_nb.notebook.batch_plan import Entry, Kernel, Plan
from receval_nb.notebook.notebook_parameters import NOTEBOOK_VARIABLE
from receval_nb.notebook.render import EXPLORING, render_notebook, require_finished
from receval_nb.notebook.reproduce_command import public
from receval_nb.report.anonymise import scrub, scrub_notebook
from receval_nb.report.opening import index_sections
from receval_nb.report.page import Rendered, render_about, render_entries, render_page
from receval_nb.report.saved import folder
from receval_nb.report.section import Section
from receval_nb.upgrade import reports as earlier

_UNFINISHED = "The run was stopped, or is still going on."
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
    title: str = ""


def run_plan(plan: Plan, chosen: Sequence[Entry], *, kernel: Kernel, say: Callable[[str], object]) -> list[Status]:
    """Run the chosen entries. The index shows the plan's others as their folders are."""
    for entry in chosen:
        if (same := entry.folder / entry.notebook.name).exists() and same.samefile(entry.notebook):
            raise InputError(f"The executed notebook would overwrite {entry.notebook}. Choose another --out folder.")
    if plan.title is not None:
        folder.require_room_for_index(plan.folder)
    statuses, folders = [], [entry.folder for entry in plan.entries]
    about = render_about(plan.about, plan.links)
    with ExitStack() as locks:
        for entry in chosen:
            locks.enter_context(folder.locked(entry.folder, patience=0))
            folder.require_room_for_report(entry.folder, folder.ERROR, entry.notebook.name, _failed_name(entry))
        for entry in chosen:  # now, so that no earlier report can pass for this run's if the batch is killed
            folder.forget_failure(entry.folder)
            _note_failure(entry, _UNFINISHED)
        write_index(plan.folder, plan.title, folders, about)
        for entry in chosen:
            say(f"Running {entry.name}")
            if failure := _run_entry(entry, kernel, index=plan.title is not None):
                say(f"{entry.name} failed: {failure}{_where_the_report_is(entry)}")
                _note_failure(entry, scrub(failure) if entry.ids else _WITHHELD)
            statuses.append(
                Status(entry.name, "failed") if failure else replace(_status(entry.folder), name=entry.name)
            )
            write_index(plan.folder, plan.title, folders, about, compared=entry is chosen[-1])
    return statuses


def _note_failure(entry: Entry, reason: str) -> None:
    with suppress(OSError):  # such as a full disk, which the run itself reports
        write_text(entry.folder / folder.ERROR, f"{folder.FAILED}{reason}\n")


def _has_saved(entry: Path) -> bool:
    """Whether this run has saved a report, which removes the note that it has not finished."""
    return bool(folder.stored_results(entry)) and folder.failure_in(entry) is None


def _where_the_report_is(entry: Entry) -> str:
    if _has_saved(entry.folder):
        return f"\nThe report that it had saved is kept in {entry.folder}."
    return f"\nThe report in {entry.folder} is an earlier run's." if folder.stored_results(entry.folder) else ""


def _status(entry: Path) -> Status:
    if (failure := folder.failure_in(entry)) is not None:
        return Status(entry.name, "not run" if failure == _UNFINISHED else "failed", failure)
    if stored := folder.stored_results(entry):
        state = "incomplete" if stored.get("failures") else "finished"
        warnings, checklist = earlier.own_warnings(stored), earlier.checklist(stored)
        return Status(
            entry.name,
            state,
            stored["finding"],
            stored["dataset"]["simulated"],
            tuple(warnings),
            tuple(checklist),
            stored["title"],
        )
    return Status(entry.name, "finished" if folder.is_page(entry / folder.PAGE) else "not run")


def write_index(
    batch: Path, title: str | None, entries: Sequence[Path], about: str = "", *, compared: bool = False
) -> None:
    """Write a batch's index page. A single notebook has no `title`, and gets no index.

    `about` is HTML that opens the page. With `compared`, the page also compares the finished reports.
    """
    if title is None:
        return
    statuses = [_status(entry) for entry in entries]
    titles = [each.title for each in statuses]
    statuses = [
        replace(each, title=f"{each.title} ({each.name})") if each.title and titles.count(each.title) > 1 else each
        for each in statuses
    ]
    parts = [render_entries(statuses)]
    reports = (each for each in entries if _has_saved(each) and "summary" in folder.stored_results(each))
    if compared and (finished := list(reports)):
        try:
            conclusion, *others = (section.rendered for section in index_sections(finished))
            parts = [conclusion, *parts, *others]
        except InputError as error:
            parts.append(Section("main", "No main table", [scrub(str(error))], shown=1).rendered)
    if about:
        parts.insert(0, Rendered("about", "About", about, folded=False))
    kinds = {status.simulated for status in statuses if status.state in ("finished", "incomplete")}
    simulated = "some" if len(kinds) > 1 else True in kinds
    write_text(batch / folder.INDEX, render_page(title, parts, simulated=simulated))


def _run_entry(entry: Entry, kernel: Kernel, *, index: bool) -> str:
    """Return the reason for failure, or nothing. papermill's own record cannot be trusted after a kill."""
    with tempfile.TemporaryDirectory() as aside:
        running = Path(aside, "running.ipynb")
        try:
            _execute(entry, running, kernel)
            executed = nbformat.read(running, as_version=4)
            require_finished(executed)
            if not _has_saved(entry.folder):
                if "out_dir" in entry.parameters:
                    raise InputError(f"The notebook wrote no {folder.RESULTS}. End it with report.save(out_dir).")
                folder.set_aside(entry.folder)
            folder.write_page(entry.folder, render_notebook(executed, entry.name, index=index))
            _keep_notebook(running, entry, entry.notebook.name)
            folder.forget_failure(entry.folder)
            folder.tidy_previous(entry.folder)
        except Exception as error:  # whatever went wrong, the other entries still run
            with suppress(OSError, ValueError):
                _keep_notebook(running, entry, _failed_name(entry))
            return _reason(error, kernel)
    return ""


def _failed_name(entry: Entry) -> str:
    return f"{entry.notebook.stem}.failed.ipynb"


def _keep_notebook(running: Path, entry: Entry, name: str) -> None:
    """Keep the executed notebook without paths; and without its outputs, unless the folder may hold ids."""
    notebook = nbformat.read(running, as_version=4)
    ids = folder.stored_results(entry.folder).get("ids", False) if _has_saved(entry.folder) else entry.ids
    del notebook.metadata["papermill"]
    for number, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.update(id=f"cell-{number}", metadata={"tags": tags})  # without times, two runs leave the same file
        if "injected-parameters" in tags:
            lines = (f"{key} = {value!r}" for key, value in public(entry.notebook, entry.parameters).items())
            cell.source = "\n".join(["# Parameters", *lines])
        if not ids and "outputs" in cell:
            cell.outputs = []
    notebook = nbformat.from_dict(scrub_notebook(notebook) | {"nbformat_minor": max(notebook.nbformat_minor, 5)})
    notebook.metadata["receval_cells"] = folder.cells_hash(notebook)
    write_text(entry.folder / name, nbformat.writes(notebook))


def _reason(error: Exception, kernel: Kernel) -> str:
    if isinstance(error, papermill.PapermillExecutionError):
        if error.ename == InputError.__name__:
            return error.evalue
        frames = strip_ansi("\n".join(error.traceback[1:-1]))
        return f"{error.ename}: {error.evalue} (in code cell {error.exec_count})\n{frames}"
    if isinstance(error, DeadKernelError):
        return (
            "The kernel died, most often from running out of memory. "
            "Finished runs are in the cache: run again to resume."
        )
    if isinstance(error, CellTimeoutError):
        return f"A cell ran for more than {kernel.timeout} s. Raise --timeout; finished runs are in the cache."
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def kernel_environment(entry: Entry, kernel: Kernel) -> dict[str, str]:
    environment = {**os.environ, NOTEBOOK_VARIABLE: str(entry.notebook)}
    environment[folder.LOCKED_VARIABLE] = str(entry.folder.resolve())
    # In JupyterLab, a notebook can import the modules beside it.
    importable = [os.environ.get("PYTHONPATH"), str(entry.notebook.parent)]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, importable))
    return environment | ({EXECUTOR_VARIABLE: kernel.executor} if kernel.executor else {})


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
            await super().start_kernel(**options, env=kernel_environment(entry, kernel))

        async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
            interrupted = isinstance(sys.exception(), KeyboardInterrupt)
            if interrupted:  # the abandoned task of the running cell would report the death that follows
                asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
            # Asked politely, a kernel that is at work would first print the traceback of its interruption.
            await super().shutdown_kernel(now or interrupted, restart)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # papermill treats braces in paths as format fields, so it is given none of the user's.
    execute = functools.partial(
        papermill.execute_notebook,
        nbformat.read(entry.notebook, as_version=4),
        str(output).replace("{", "{{").replace("}", "}}"),
        parameters=dict(entry.parameters),
        kernel_name="python3",
        language="python",
    )
    execute(prepare_only=True)  # so that there is a notebook to keep if the kernel dies
    try:
        execute(
            progress_bar=False,
            # Saving after each cell is slow. It preserves a dead kernel's outputs, which are kept only with ids.
            request_save_on_cell_execute=entry.ids,
            execution_timeout=kernel.timeout,
            stderr_file=sys.stderr,
            kernel_manager_class=OwnKernel,
            **({} if entry.ids else {"skip_cells_with_tag": EXPLORING}),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename != FailedRunsError.__name__:  # after that one, the report is written, and names the runs
            raise

"""Stand-ins for the two slowest parts of the kit, for the tests that are about something else."""

import io
import os
import sys
from contextlib import redirect_stderr

import nbformat
import papermill
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from papermill.parameterize import parameterize_notebook
from PIL import Image, PngImagePlugin

from receval_nb.notebook import batch_runner
from receval_nb.report import section


def skip_figures(monkeypatch):
    """Save each of a report's figures as one pixel that holds the figure's words, so that no two are alike."""

    def saved(drawing, kind, **options):
        if "bbox_inches" in options:  # a user's figure, whose ticks' labels are searched for ids
            drawing.draw_without_rendering()
        info = PngImagePlugin.PngInfo()
        info.add_text("words", section.Figure("", drawing, "").words)
        colour = tuple(section.Figure("", drawing, "").words.encode().ljust(3)[-3:])
        Image.new("RGB", (1, 1), colour).save(file := io.BytesIO(), "png", pnginfo=info)
        return file.getvalue()

    monkeypatch.setattr(section, "_saved", saved)
    monkeypatch.setattr(section, "at_column_width", lambda drawing: drawing)


def skip_kernels():
    """Let `receval run` execute notebooks in its own process. Use it only in a process that ends with the command."""
    batch_runner._execute = _execute_here


def _execute_here(entry, output, kernel):
    os.environ.update(batch_runner.kernel_environment(entry, kernel))
    sys.path[:0] = [os.getcwd(), str(entry.notebook.parent)]  # noqa: PTH109
    notebook = nbformat.read(entry.notebook, as_version=4)
    notebook.metadata["papermill"] = {}
    for cell in notebook.cells:
        cell.metadata.setdefault("tags", [])
    if entry.parameters:
        notebook = parameterize_notebook(notebook, dict(entry.parameters), kernel_name="python3", language="python")
    InteractiveShell.clear_instance()
    shell = InteractiveShell.instance()
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.kernel = object()
    shell.showtraceback = lambda *_, **__: None
    error, terminal = None, sys.stderr
    for number, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        if batch_runner.EXPLORING in cell.metadata["tags"] and not entry.ids:
            continue
        with capture_output() as captured, redirect_stderr(terminal):
            error = shell.run_cell(cell.source, store_history=True).error_in_exec
        cell.execution_count = number
        cell.outputs = [nbformat.v4.new_output("stream", text=captured.stdout)] if captured.stdout else []
        for shown in captured.outputs:
            data = {kind: content for kind, content in shown.data.items() if isinstance(content, str)}
            cell.outputs.append(nbformat.v4.new_output("display_data", data, metadata=shown.metadata))
        if error:
            about = {"ename": type(error).__name__, "evalue": str(error), "traceback": []}
            cell.outputs.append(nbformat.v4.new_output("error", **about))
            break
    nbformat.write(notebook, output)
    if error and type(error).__name__ != "FailedRunsError":
        raise papermill.PapermillExecutionError(number, number, cell.source, **about)

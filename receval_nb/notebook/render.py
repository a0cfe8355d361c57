"""One self-contained page from an executed notebook.

The kit's sections go in a reader's order. The notebook's own prose and outputs follow the data, without
code, error streams, scripts, or cells tagged `guide` or `explore`.
A report that was saved without ids gets only their figures.
"""

from pathlib import Path
from typing import Any

import nbformat
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter

from receval_nb.common.errors import FailedRunsError, InputError
from receval_nb.report.contents import in_order
from receval_nb.report.inert_html import inert
from receval_nb.report.page import Rendered, data_uri, render_page

#: The tag of the cells that only show something. `receval run` skips them unless it keeps the outputs, with `ids`.
EXPLORING = "explore"


def read_executed(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a readable notebook ({error}).") from None


def require_finished(notebook: nbformat.NotebookNode) -> None:
    """After a kill, papermill marks every cell as completed; only the execution counts tell."""
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    for number, cell in enumerate(code, 1):
        error = next((output for output in cell.outputs if output.output_type == "error"), None)
        if error and error.ename == FailedRunsError.__name__ and cell is code[-1]:
            return
        if error or (cell.execution_count is None and EXPLORING not in cell.metadata.get("tags", [])):
            cause = f"raised {error.ename}" if error else "did not run"
            raise InputError(f"The notebook did not finish: code cell {number} {cause}. Run it to its end first.")


def render_notebook(notebook: nbformat.NotebookNode, name: str, *, index: bool = False) -> str:
    """A saved report's sections take the place of those that it showed earlier, which later calls may have changed."""
    title, simulated = "", False
    sections: list[tuple[str, Rendered]] = []  # each with the report that showed it, until that is saved
    own = []
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    ids = all(output.get("metadata", {}).get("receval", {}).get("ids", True) for output in outputs)
    for cell in notebook.cells:
        is_hidden = bool({"guide", "papermill-error-cell-tag"} & set(cell.metadata.get("tags", [])))
        if cell.cell_type == "markdown" and not is_hidden:
            own.append(cell)
        for output in [] if EXPLORING in cell.metadata.get("tags", []) else cell.get("outputs", []):
            ours = output.get("metadata", {}).get("receval")
            if ours is None:
                if not is_hidden and output.get("name") != "stderr" and output.output_type != "error":
                    own.append(nbformat.v4.new_code_cell(outputs=[_as_image(output if ids else _without_ids(output))]))
                continue
            simulated = simulated or ours.get("simulated", False)
            report = ours.get("report", "release 1")
            if "parts" in ours:
                title = ours["title"]
                sections = [(shown_by, each) for shown_by, each in sections if shown_by != report]
                sections += [("", Rendered(**each)) for each in ours["parts"]]
            elif "id" in ours:
                html = output.data["text/html"].partition("</style>")[2]
                sections.append((report, Rendered(ours["id"], ours["title"], html)))
    heading, notes = _own_sections(own)
    return render_page(
        title or heading or name, in_order([*(each for _, each in sections), *notes]), simulated=simulated, index=index
    )


def _without_ids(output: Any) -> Any:
    """Return a figure as it is, and a remark in place of text or a frame."""
    if any(kind.startswith("image/") for kind in output.get("data", {})):
        return output
    return nbformat.v4.new_output("stream", text="An output is left out here, since it may show ids.")


def _as_image(output: Any) -> Any:
    """Return a drawing in SVG as an image, in which no script can run; and any other output as it is."""
    if not (drawing := output.get("data", {}).get("image/svg+xml")):
        return output
    image = f'<img src="{data_uri(drawing.encode(), "image/svg+xml")}" alt="A figure of the notebook">'
    return nbformat.v4.new_output("display_data", {"text/html": image})


def _own_sections(cells: list[Any]) -> tuple[str, list[Rendered]]:
    """The notebook's title, and its own content as one section per second-level heading."""
    if not cells:
        return "", []
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    soup = BeautifulSoup(inert(exporter.from_notebook_node(nbformat.v4.new_notebook(cells=cells))[0]), "html.parser")
    heading = soup.h1.extract().get_text() if soup.h1 else ""
    sections: list[tuple[str, list[str]]] = [("Background", [])]
    for block in soup.select(".text_cell_render > *, .output_subarea"):
        if block.name == "h2":
            sections.append((block.get_text(), []))
        else:
            sections[-1][1].append(f'<div class="output">{block}</div>')
    return heading, [
        Rendered("notes", title, f'<div class="rv">{"".join(blocks)}</div>') for title, blocks in sections if blocks
    ]

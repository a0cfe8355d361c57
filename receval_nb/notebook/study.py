"""A new study folder, for those who installed the package without its checkout."""

from pathlib import Path

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.simulation import simulate
from receval_nb.io.sources import MARKER
from receval_nb.notebook.parameters import declared, shipped_notebooks

_BATCH = """\
# receval run study.yml
title: My study
runs:
  - name: first
    notebook: notebooks/study.ipynb
    parameters:  # the notebook's first code cell lists them
      {data}
"""


def start_study(folder: Path, notebook: str) -> None:
    """Nothing that is already in the folder is overwritten."""
    offered = {name: path for name, path in shipped_notebooks().items() if name != "predictions"}
    require_choice("--notebook", notebook, list(offered))
    # Under a name of its own, since `receval run NAME` means the kit's notebook and not an edited copy.
    files = {"notebooks/study.ipynb": offered[notebook].read_text(encoding="utf-8")}
    if "events" in declared(offered[notebook]):
        files["study.yml"] = _BATCH.format(data="events: data/example/events.csv  # simulated; name your own log here")
        files["data/example/events.csv"] = simulate().events[["user", "item", "timestamp"]].to_csv(index=False)
        files[f"data/example/{MARKER}"] = "Simulated by receval. Any log in this folder is reported as simulated.\n"
    else:
        files["study.yml"] = _BATCH.format(data=f"simulated: true  # remove this after: receval fetch {notebook}")
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already. Choose another folder.")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = "/data/\noutcomes/\nprevious/\n.receval.lock\n.ipynb_checkpoints/\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

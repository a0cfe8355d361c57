"""A new study folder, for those who installed the package without its checkout."""

import importlib.metadata
import re
from contextlib import suppress
from importlib.resources import files as packaged
from pathlib import Path

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.versions import revision
from receval_nb.datasets.simulation import simulate
from receval_nb.io.sources import MARKER
from receval_nb.notebook.parameter_types import declared, shipped_notebooks


def start_study(folder: Path, notebook: str) -> None:
    """Nothing that is already in the folder is overwritten."""
    offered = {name: path for name, path in shipped_notebooks().items() if name not in ("predictions", "compare")}
    require_choice("--notebook", notebook, list(offered))
    # Under a name of its own, since `receval run NAME` means the kit's notebook and not an edited copy.
    files = {"notebooks/study.ipynb": offered[notebook].read_text(encoding="utf-8")}
    data = f"simulated: true  # remove this after: receval fetch {notebook}"
    if "events" in declared(offered[notebook]):
        data = "events: data/example/events.csv  # simulated; name your own log here"
        files["data/example/events.csv"] = simulate().events[["user", "item", "timestamp"]].to_csv(index=False)
        files[f"data/example/{MARKER}"] = "Simulated by receval. Any log in this folder is reported as simulated.\n"
    files["study.yml"] = _starter("study.yml").format(data=data)
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already. Choose another folder.")
    extras = {
        ".gitignore": "/data/\nprevious/\n.receval.lock\n.ipynb_checkpoints/\n__pycache__/\n",
        ".gitattributes": "# `receval verify` checks these byte for byte.\n/reports/** -text\n",
        "README.md": _starter("README.md"),
        "my_model.py": _starter("my_model.py"),
        "requirements.txt": _requirements(),
    }
    files |= {name: text for name, text in extras.items() if not (folder / name).exists()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _starter(name: str) -> str:
    return packaged("receval_nb.notebook").joinpath("starter", f"{name}.txt").read_text(encoding="utf-8")


def _requirements() -> str:
    """The kit's libraries at the versions that are installed."""
    version = importlib.metadata.version
    lines = [f"# First install receval {version('receval')} from its source (revision {revision() or 'not recorded'})."]
    for need in importlib.metadata.requires("receval") or []:
        if not re.search("extra == .(dev|demo|lab)", need):
            name = re.split(r"[^\w.-]", need)[0]
            with suppress(importlib.metadata.PackageNotFoundError):  # an extra that is not in use
                lines.append(f"{name}=={version(name).partition('+')[0]}")
    return "\n".join(lines) + "\n"

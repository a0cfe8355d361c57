"""A new study folder, for those who installed the package without its checkout."""

import importlib.metadata
import re
import zipfile
from contextlib import suppress
from importlib.resources import files as packaged
from pathlib import Path

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.versions import revision
from receval_nb.datasets.simulation import simulate
from receval_nb.io.sources import MARKER
from receval_nb.notebook.notebook_files import declared, shipped_notebooks

EXAMPLE_LOG = "data/example/events.csv"
#: The notebooks that every study gets, and that can be added to one later.
_COMPANIONS = {"compare": ("reports/demo", "reports/study"), "tour": ("", "")}


def add_notebook(folder: Path, notebook: str) -> Path | None:
    """Add `compare` or the tour to a study that lacks it, and return its path; or None, if this is no such case."""
    path = folder / f"notebooks/{notebook}.ipynb"
    if notebook not in _COMPANIONS or not (folder / "study.yml").exists() or path.exists():
        return None
    path.parent.mkdir(exist_ok=True)
    path.write_text(_copy_of(notebook, *_COMPANIONS[notebook]), encoding="utf-8")
    return path


def start_study(folder: Path, notebook: str) -> None:
    """Make a study's files. Nothing that is already in the folder is overwritten."""
    notebook = "next_item" if notebook == "compare" else notebook
    require_choice("--notebook", notebook, [name for name in shipped_notebooks() if name != "predictions"])
    # Under a name of its own, since `receval run NAME` means the kit's notebook and not an edited copy.
    files = {"notebooks/study.ipynb": _copy_of(notebook, r'"events = \"\"', rf'"events = \"{EXAMPLE_LOG}\"')}
    files["notebooks/study.ipynb"] = files["notebooks/study.ipynb"].replace(
        r'"stage = \"test', r'"stage = \"validation'
    )
    data = f"simulated: true  # remove this after: receval fetch {notebook}"
    if "events" in declared(shipped_notebooks()[notebook]):
        data = f"events: {EXAMPLE_LOG}  # simulated; name your own log here"
        files[EXAMPLE_LOG] = simulate().events[["user", "item", "timestamp"]].to_csv(index=False)
        files[f"data/example/{MARKER}"] = "Simulated by receval. Any log in this folder is reported as simulated.\n"
    files["study.yml"] = _starter("study.yml").format(data=data)
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already. Choose another folder.")
    extras = {
        ".gitignore": "/data/\nprevious/\n.receval.lock\n.ipynb_checkpoints/\n__pycache__/\n",
        ".gitattributes": "# `receval verify` checks these byte for byte.\n/reports/** -text\n",
        "README.md": _starter("README.md"),
        "my_model.py": _starter("my_model.py"),
        "requirements.txt": _requirements(_write_wheel(folder / "vendor")),
        **{f"notebooks/{name}.ipynb": _copy_of(name, *change) for name, change in _COMPANIONS.items()},
    }
    files |= {name: text for name, text in extras.items() if not (folder / name).exists()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _copy_of(notebook: str, default: str, in_study: str) -> str:
    """Return one of the kit's notebooks, with a parameter's default changed to suit the study."""
    return shipped_notebooks()[notebook].read_text(encoding="utf-8").replace(default, in_study, 1)


def _starter(name: str) -> str:
    return packaged("receval_nb.notebook").joinpath("starter", f"{name}.txt").read_text(encoding="utf-8")


def _write_wheel(folder: Path) -> str:
    """Pack the kit as it is installed, so that the study installs it anywhere. Return the file's name."""
    kit, package = importlib.metadata.distribution("receval"), Path(__file__).parents[1]
    stem = f"receval-{kit.version}"
    own = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in own}
    files |= {f"{package.name}/notebooks/{path.name}": path.read_bytes() for path in shipped_notebooks().values()}
    about = {name: kit.read_text(name) or "" for name in ("METADATA", "WHEEL", "entry_points.txt")}
    about["RECORD"] = "".join(f"{name},,\n" for name in [*files, *(f"{stem}.dist-info/{each}" for each in about)])
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    folder.mkdir(parents=True, exist_ok=True)
    if not (wheel := folder / f"{stem}-py3-none-any.whl").exists():
        with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    return wheel.name


def _requirements(wheel: str) -> str:
    """The kit, and its libraries at the versions that are installed."""
    version = importlib.metadata.version
    lines = [f"./vendor/{wheel}  # revision {revision() or 'not recorded'}"]
    for need in importlib.metadata.requires("receval") or []:
        if not re.search("extra == .(dev|demo|lab)", need):
            name = re.split(r"[^\w.-]", need)[0]
            with suppress(importlib.metadata.PackageNotFoundError):  # an extra that is not in use
                lines.append(f"{name}=={version(name).partition('+')[0]}")
    return "\n".join(lines) + "\n"

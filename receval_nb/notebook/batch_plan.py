"""From a command line or a batch file to checked entries. Every fault is found before anything runs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from receval_nb.common.errors import InputError, raise_all, require_choice, suggest
from receval_nb.io.sources import File
from receval_nb.io.text import decode
from receval_nb.notebook import notebook_files
from receval_nb.notebook.typed_values import Unquoted, anchored, parse_yaml, typed


@dataclass(frozen=True)
class Entry:
    """One notebook to run, and the folder for its report."""

    name: str
    notebook: Path
    parameters: Mapping[str, Any]
    folder: Path

    @property
    def ids(self) -> bool:
        """Whether its folder may hold users' and items' ids."""
        return {**notebook_files.declared(self.notebook), **self.parameters}.get("ids") is True


@dataclass(frozen=True)
class Plan:
    """A batch has a title and an index page; a single notebook has neither."""

    entries: list[Entry]
    folder: Path
    title: str | None = None
    #: What opens the index: a text, and addresses by the text that links to each.
    about: str = ""
    links: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Kernel:
    """The most seconds that one cell may take; and a number of processes, or a scheduler's address, for the runs."""

    timeout: int | None = None
    executor: str = ""


def plan(target: str, given: Mapping[str, Any], out: Path | None) -> Plan:
    """`target` is a notebook's name or path, or a batch file. `given` holds values from the command line."""
    given = {name: Unquoted(value) if isinstance(value, str) else value for name, value in given.items()}
    here = Path.cwd()
    if "out_dir" in given and out is not None:
        raise InputError("Give the output folder once: either --out or -p out_dir.")
    chosen = out or given.pop("out_dir", None)
    folder = Path(str(chosen)).expanduser().absolute() if chosen else None
    if Path(target).suffix.lower() in (".yml", ".yaml"):
        return _batch(Path(target).expanduser().absolute(), given, folder or here / "reports" / Path(target).stem)
    notebook = _find(target, here)
    entry = _entry(notebook.stem, notebook, [(given, here)], folder)
    return Plan([entry], entry.folder)


def _find(name: str, base: Path) -> Path:
    shipped = notebook_files.shipped_notebooks()
    path = base / Path(name).expanduser()
    if name in shipped:
        return shipped[name]
    if path.suffix != ".ipynb":
        raise InputError(
            f"There is no notebook called {name!r}. {suggest(name, shipped)} Or give a .ipynb or .yml file."
        )
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    return next((ours for ours in shipped.values() if ours.samefile(path)), path)


def _entry(name: str, notebook: Path, layers: list[tuple[Mapping[str, Any], Path]], folder: Path | None) -> Entry:
    """Later layers win. Each has the folder that its relative paths start from."""
    parameters = notebook_files.accepted(notebook)
    values = dict[str, Any]()
    for given, base in layers:
        values |= anchored(typed(given, parameters), parameters, base)
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    folder = folder or notebook_files.default_folder(name, defaults | values).absolute()
    if folder.resolve() in (Path(each).resolve() for each in values.get("reports", []) if isinstance(each, str)):
        raise InputError(f"{folder} holds the reports that are compared. Choose another output folder.")
    return Entry(name, notebook, values | ({"out_dir": str(folder)} if "out_dir" in defaults else {}), folder)


def _batch(path: Path, given: Mapping[str, Any], folder: Path) -> Plan:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    file = File(path)
    content = parse_yaml(decode(file, file.read(), None).content, str(path))
    batch = _mapping(
        {"runs": content} if isinstance(content, list) else content,
        str(path),
        ("title", "about", "links", "parameters", "runs"),
    )
    if not isinstance(batch.get("runs"), list) or not batch["runs"]:
        raise InputError(
            f"{path} needs a list called runs, whose entries have a notebook, and may have a name and parameters."
        )
    shared = _mapping(batch.get("parameters") or {}, f"{path.name}: parameters")

    entries: list[Entry] = []
    faults = []
    known = dict[str, Any]()
    for number, written in enumerate(batch["runs"], 1):
        try:
            written = _mapping(
                {"notebook": written} if isinstance(written, str) else written,
                "An entry",
                ("name", "notebook", "parameters"),
            )
            notebook = _find(str(written.get("notebook", "")), path.parent)
            name = str(written.get("name", notebook.stem))
            own = _mapping(written.get("parameters") or {}, "parameters")
            known |= (declared := notebook_files.accepted(notebook))
            if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,100}", name) or name.lower() in [
                "index.html",
                *(entry.name.lower() for entry in entries),
            ]:
                raise InputError(f"The name {name!r} is taken, or cannot name a folder. Give the entry another.")
            if "out_dir" in own or "out_dir" in shared:
                raise InputError(
                    "out_dir cannot be set in a batch. Each entry gets the folder of its name under --out."
                )
            common, typed_in = (
                {key: value for key, value in layer.items() if key in declared} for layer in (shared, given)
            )
            entries.append(
                _entry(
                    name, notebook, [(common, path.parent), (own, path.parent), (typed_in, Path.cwd())], folder / name
                )
            )
        except InputError as error:
            faults += [f"{path.name}, entry {number}: {fault}" for fault in error.faults]
    if known:
        faults += [
            f"No notebook in {path.name} has a parameter {key!r}. {suggest(key, known)}"
            for key in {**shared, **given}
            if key not in known
        ]
    raise_all(faults)
    links = _mapping(batch.get("links") or {}, f"{path.name}: links")
    addresses = {str(text): _address(str(target), path.parent, folder) for text, target in links.items()}
    return Plan(entries, folder, str(batch.get("title") or path.stem), str(batch.get("about") or ""), addresses)


def _address(target: str, base: Path, index_folder: Path) -> str:
    """Return a web address as it is, and a path as it is reached from the index."""
    if target.startswith(("https://", "http://")):
        return target
    return quote(Path(os.path.relpath(base / target, index_folder)).as_posix())


def _mapping(value: Any, what: str, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    if isinstance(value, Unquoted) and value in ("null", "~"):
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must hold `key: value` pairs, not {value!r:.60}.")
    for key in value if keys else ():
        require_choice(f"{what}: a key", key, keys)
    return value

"""What a user's model uses as it runs: files, folders, modules and environment variables.

Each is noted as "kind:name", with a hash of its state. A stored result holds only while all of them are unchanged.
"""

import functools
import importlib
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from receval_nb.io.files import content_hash, file_hash, study_folder
from receval_nb.store.bytecode import source_hash
from receval_nb.store.identity import Identity, UnhashableError, module_facts
from receval_nb.store.packages import INSTALLED, KIT, is_users, own_modules, source_of

Used = dict[str, str]

#: The state of something that cannot be known. It never counts as unchanged.
UNKNOWN = "unknown"
#: The state of a module that only the model knows how to import. Its source file answers for it.
_OUT_OF_REACH = "out of reach"
_NOT_DATA = tuple(f"{folder}{os.sep}" for folder in (*INSTALLED, KIT, "/proc", "/sys", "/dev"))
_READING = {"open": "file", "sqlite3.connect": "file", "os.listdir": "listing", "os.scandir": "listing"}
_traces: list["Trace"] = []
_first_seen: dict[str, tuple[Any, str]] = {}


def state(used: str) -> str:
    kind, _, name = used.partition(":")
    try:
        match kind:
            case "module":
                return module_facts(importlib.import_module(name)).digest
            case "source":
                return source_hash(Path(name))
            case "variable":
                return content_hash(os.environ.get(name))
            case "argv":
                return content_hash(sys.argv)
            case "study":
                return str(study_folder())
            case "listing":
                return content_hash(sorted(path.name for path in Path(name).iterdir()))
            case "unseen":
                return UNKNOWN
        path = Path(name).expanduser()
        if path.is_dir():
            return content_hash([(str(each), *_stamp(each)) for each in sorted(path.rglob("*")) if each.is_file()])
        return _content(path.absolute(), _stamp(path)) if path.is_file() else "absent"
    except UnhashableError:
        return UNKNOWN
    except ModuleNotFoundError:
        return _OUT_OF_REACH
    except Exception:  # such as text that is no path, or a module that no longer imports
        return "absent"


def changed(used: Mapping[str, str]) -> list[str]:
    """Return, in words, all that is no longer as it was."""
    differing = [key for key, then in used.items() if then == UNKNOWN or state(key) not in (then, _OUT_OF_REACH)]
    words = {"module": "the module {}", "variable": "the variable {}", "unseen": "what {} gives may have"}
    parts = (key.partition(":") for key in differing)
    return list(dict.fromkeys(words.get(kind, "{}").format(name) for kind, _, name in parts))


def names_of(used: Iterable[str], kind: str) -> list[str]:
    return sorted(key.removeprefix(f"{kind}:") for key in used if key.startswith(f"{kind}:"))


def edited(modules: Iterable[str]) -> list[str]:
    """Return the modules whose files were edited after we first saw them, and that have not been loaded again."""
    found = []
    for name in sorted(modules):
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is not None and spec.origin:
            now = state(f"file:{spec.origin}")
            if name not in _first_seen or _first_seen[name][0] is not spec:
                _first_seen[name] = spec, now
            if _first_seen[name][1] != now:
                found.append(name)
    return found


class Trace:
    """Watches from `__enter__` to `__exit__`. A model made of the kit's code alone needs no watching.

    Files are heard through Python's audit hook, and only where there is a `store`.
    """

    def __init__(self, identity: Identity | None, store: Path | None) -> None:
        self._identity = identity if identity and identity.homes else None
        self._store = store
        self._used: Used = {}
        self._named_paths: Used = {}
        #: The packages that the code imports from as it runs; "*" stands for any.
        self._imports: set[str] = set()
        self._written: set[str] = set()
        self._noting = False

    def __enter__(self) -> Self:
        if self._identity:
            # Libraries in C open files unseen, so all paths that the model names count, unless it writes to them.
            named = [f"path:{path}" for path in self._identity.paths if not self._is_surrounding(path)]
            self._named_paths = {key: state(key) for key in named}
            self._loaded = set(sys.modules)
            for key in [*sorted(self._identity.named), *(f"unseen:{name}" for name in self._identity.unseen)]:
                self.note(key)
            self._note_imported()
            if self._store:
                _install_hook()
                _traces.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self in _traces:
            _traces.remove(self)

    def include(self, earlier: Used) -> None:
        """Go on from a stored fit or a checkpoint, which knows which named paths are outputs."""
        self._used |= earlier
        self._named_paths.clear()

    def used(self) -> Used:
        if not self._identity:
            return {}
        self._note_imported()
        steady = {key: then for key, then in self._named_paths.items() if self._state(key) == then}
        sources = {f"{kind}:{source_of(name)}" for name in own_modules() for kind in ("file", "path")}
        return {key: then for key, then in (steady | self._used).items() if key not in sources}

    def note(self, key: str) -> None:
        assert self._identity
        kind, _, name = key.partition(":")
        if self._noting or key in self._used or (kind == "unseen" and self._identity.is_vouched_for):
            return
        if kind == "import":
            self._imports.add(name)
            return
        self._used[key] = self._state(key)
        if kind == "module" and source_of(name) and self._used[key] != UNKNOWN:
            self._note_module(name)

    def opened(self, kind: str, name: str, *, writing: bool) -> None:
        whole = os.path.abspath(name)  # noqa: PTH100
        if self._noting or whole in self._written or f"{whole}{os.sep}".startswith(_NOT_DATA):
            return
        if writing:
            self._written.add(whole)
        elif not (self._store and Path(whole).is_relative_to(self._store)):
            self.note(f"{kind}:{name}")
            if Path(name).is_absolute():  # in a copy of the study, the same code may open another file
                self.note("study:the study's folder")

    def _note_imported(self) -> None:
        """Note the user's modules that the code imports, or that were loaded as it ran; and those that they import."""
        while found := [
            name
            for name in own_modules()
            if f"module:{name}" not in self._used
            and (name not in self._loaded or self._imports & {"*", name.partition(".")[0]})
        ]:
            for name in found:
                self.note(f"module:{name}")

    def _note_module(self, name: str) -> None:
        """Note a module's source, and what its own code names in turn."""
        self._noting = True
        is_outdated, facts = edited([name]), module_facts(sys.modules[name])
        self._noting = False
        source = f"source:{source_of(name)}"
        self._used[source] = UNKNOWN if is_outdated else self._state(source)
        for key in [*sorted(facts.named), *(f"unseen:{each}" for each in facts.unseen)]:
            self.note(key)

    def _state(self, key: str) -> str:
        """Return the state, without noting the files that are read to find it."""
        self._noting = True
        try:
            return state(key)
        finally:
            self._noting = False

    def _is_surrounding(self, path: str) -> bool:
        """A folder around the work changes with every run."""
        whole = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
        return any(each and each.is_relative_to(whole) for each in (Path.cwd(), self._store, KIT))


@functools.cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so there is one, and it idles between traces."""
    sys.addaudithook(_heard)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    for trace in _traces:
        _tell(trace, event, arguments)


def _tell(trace: Trace, event: str, arguments: tuple[Any, ...]) -> None:
    if event == "pickle.find_class" and source_of(arguments[0]) and arguments[0] in own_modules():
        trace.note(f"module:{arguments[0]}")
    if event not in _READING or isinstance(arguments[0], int):
        return
    name = os.fsdecode(arguments[0] or ".")
    writing = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL))
    if not _is_importing():
        trace.opened(_READING[event], name, writing=writing)
    elif name.endswith((".py", ".pyc")):
        trace.opened("file", re.sub(r"__pycache__.([^.]*)\..*", r"\1.py", name), writing=writing)


def _is_importing() -> bool:
    """Whether Python, or a library that is being imported, is looking around."""
    for module in _callers():
        if module.startswith(("importlib._bootstrap", "importlib.metadata", "_frozen_importlib")):
            return True
        if is_users(module):
            return False
    return False


def _callers() -> Iterator[str]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        yield frame.f_globals.get("__name__") or "__main__"
        frame = frame.f_back


def _stamp(path: Path) -> tuple[int, ...]:
    """The time of the last change of status moves even if a copy puts the time of modification back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=1024)
def _content(path: Path, stamp: tuple[int, ...]) -> str:
    return file_hash(path)

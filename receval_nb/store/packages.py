"""Telling the user's modules from the kit's and from libraries, whose code changes only with their version."""

import functools
import importlib.metadata
import importlib.util
import re
import site
import sys
import sysconfig
from pathlib import Path

from receval_nb.io.files import content_hash

KIT = Path(__file__).parents[1]
#: Where Python and its libraries are installed.
_INSTALLED = tuple(
    {*map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")), site.getusersitepackages()}
)


def is_kit(module: str) -> bool:
    return module.partition(".")[0] == "receval_nb"


def is_users(module: str) -> bool:
    """Whether a module is the user's. So is a package installed from a folder or git, whose code can change freely."""
    return not is_kit(module) and not library_version(module.partition(".")[0])


@functools.cache
def kit_hash(*parts: str) -> str:
    """Return a hash of the source in these files and folders of the kit."""
    files = []
    for part in parts:
        found = sorted(KIT.glob(part if part.endswith(".py") else f"{part}/**/*.py"))
        if not found:
            raise FileNotFoundError(f"receval has no code at {part}, so the store's key would leave it out.")
        files += found
    return content_hash([file.read_text(encoding="utf-8") for file in files])


@functools.cache
def library_version(package: str) -> str:
    """Return the version of a package from the standard library or a package index, and "" for any other."""
    if package in sys.stdlib_module_names or package.startswith(("namedtuple_", "_cython_", "pybind11_")):
        return f"python {sys.version_info.major}.{sys.version_info.minor}"
    origin = _origin(package)
    found = [importlib.metadata.distribution(name) for name in _distributions().get(package, [])]
    if not origin.startswith(_INSTALLED):  # such as a library on PYTHONPATH, which has its installer's record beside it
        found = [
            each for each in found if each.read_text("RECORD") and origin.startswith(str(each.locate_file(package)))
        ]
    is_from_source = any(re.search("dir_info|vcs_info", each.read_text("direct_url.json") or "") for each in found)
    from_conda = all((each.read_text("INSTALLER") or "").strip() == "conda" for each in found)
    return "" if is_from_source and not from_conda else ",".join(each.version for each in found)


def _origin(package: str) -> str:
    """Where a top-level module or package lives, found without importing it."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return ""
    return next(iter(spec.submodule_search_locations or [spec.origin or ""])) if spec else ""


_distributions = functools.cache(importlib.metadata.packages_distributions)

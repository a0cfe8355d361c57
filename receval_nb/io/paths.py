"""Where a user's path leads."""

import os
from pathlib import Path

from IPython import get_ipython

PathLike = str | os.PathLike[str]


def study_folder() -> Path:
    """The working folder; or its parent, for a notebook that JupyterLab opened in `notebooks`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def located(given: PathLike) -> Path:
    """The absolute path. In a notebook, `data/ciao` is the study's folder of that name, in whichever cell it stands."""
    path = Path(given).expanduser()
    if get_ipython() is None or path.is_absolute() or path.exists() or path.parts[0] == "..":
        return path.absolute()
    in_study = path.parts[0] in ("data", "reports") or (study_folder() / path.parts[0]).exists()
    return study_folder() / path if in_study else path.absolute()

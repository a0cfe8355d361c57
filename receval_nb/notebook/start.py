"""The first call in every notebook: it checks the parameters, however the notebook was started."""

import os
import sys
import warnings
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from IPython import get_ipython

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.notebook.notebook_files import shipped_notebooks
from receval_nb.notebook.notebook_parameters import NOTEBOOK_VARIABLE, Parameters
from receval_nb.notebook.typed_values import Unquoted, anchored, typed

#: The format of today's notebooks.
FORMAT = 5
#: Notebooks from this format on still run.
_OLDEST_FORMAT = 4


def start(name: str, namespace: MutableMapping[str, Any], *, format: int | None = None) -> Parameters:
    """Check a notebook's parameters.

    papermill only warns about an unknown parameter, and passes `[10, 20]` and `false` as text. This refuses the
    first, and converts the others in `namespace`. A notebook that was opened in a folder called `notebooks` goes on
    to work in the folder above, so that `data/ciao` is the same place as on the command line.

    Parameters
    ----------
    name : str
        The notebook's name. That of one of the kit's notebooks brings its parameters.
    namespace : dict
        The notebook's `globals()`.
    format : int, optional
        The format that a copy of one of the kit's notebooks was written for.

    Returns
    -------
    Parameters
        The notebook's parameters, read afresh by each call.
    """
    shell = get_ipython()
    is_notebook = shell is not None and namespace is shell.user_ns
    if is_notebook and name in shipped_notebooks() and format not in range(_OLDEST_FORMAT, FORMAT + 1):
        if (format or 0) > FORMAT:
            raise InputError("This notebook was written for a later release of receval. Install that one.")
        raise InputError(
            "This notebook is from an earlier release. Make a new study with `receval init`, and copy your parameters "
            "and your model into its notebook. CHANGELOG.md lists the options that keep your numbers."
        )
    given = Parameters(name, namespace)
    if NOTEBOOK_VARIABLE not in os.environ:  # `receval run` has done this already
        injected = {key: namespace[key] for key in given.injected}
        unquoted = {key: Unquoted(value) if isinstance(value, str) else value for key, value in injected.items()}
        namespace.update(anchored(typed(unquoted, given._parameters), given._parameters, Path.cwd()))
    if is_notebook:
        _prepare(shell)
    given.values  # noqa: B018  a value of the wrong type is refused now
    return given


def _prepare(shell: Any) -> None:
    """Work in the study's folder, and keep warnings and interruptions to one line."""
    opened_in = Path(shell.starting_dir)
    if opened_in.name == "notebooks" and Path.cwd() == opened_in:
        os.chdir(opened_in.parent)
        sys.path += [str(opened_in), str(opened_in.parent)]
    warnings.formatwarning = _short_warning
    shell.set_custom_exc((KeyboardInterrupt,), _show_interruption)


def _show_interruption(shell: Any, kind: type[BaseException], error: Any, traceback: Any, tb_offset: Any = 0) -> None:
    error._render_traceback_ = lambda: [str(error) or "Interrupted. Run this cell again to go on."]
    shell.showtraceback((kind, error, traceback))


def _short_warning(message: Any, category: type[Warning], filename: str, lineno: int, line: str | None = None) -> str:
    return f"{'Warning' if category is DataWarning else category.__name__}: {message}\n"

"""Which parameters a notebook takes, and their defaults."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from receval_nb.common.errors import InputError
from receval_nb.io.files import plain, read_json
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem
from receval_nb.results.tuning import DEFAULT_TRIALS

#: The options of `rv.read_log`.
READING: dict[str, Any] = {
    **dict.fromkeys(f"{role}_column" for role in ("user", "item", "time", "label", "part", "rating")),
    **dict.fromkeys(("min_rating", "positive_from", "where")),
    "ignore": [],
    "allow_id_order": False,
    **dict.fromkeys(("layout", "time_unit", "date_order"), "auto"),
    **dict.fromkeys(("friends", "categories", "items_file", "attributes", "item_features"), ""),
    **dict.fromkeys(("session", "encoding", "sep", "time_format"), ""),
}
#: The options of `rv.Experiment`.
EXPERIMENT: dict[str, Any] = {
    "seeds": [0, 1, 2, 3, 4],
    "focus": "",
    "cache": "data/cache",
    "neural": {},
    "protocols": {},
    "search": "",
    "trials": DEFAULT_TRIALS,
    "periods": 0,
    **{name: [] for name in ("refresh", "robustness", "placebos", "placebo_kinds", "convergence", "period_models")},
}
#: The options of `rv.score`.
SCORING: dict[str, Any] = {
    **{"ranks": "position", "gains": "binary", "duplicates": "refuse", "invalid": "refuse"},
    **dict.fromkeys(("complete", "sampled", "simulated"), False),
    **dict.fromkeys(("focus", "metric", "recipe", "gauc_weights", "codes", "encoding"), ""),
    **{name: [] for name in ("cutoffs", "deterministic")},
}
_CLICK, _NEXT_ITEM = plain(asdict(Click())), plain(asdict(NextItem())) | {"like": ""}
#: The parameters that a notebook takes without showing them, by the code that makes use of them.
_BY_USE = {
    r"given\.data\(": READING | {"events": "", "dataset": "", "name": "", "simulated": False},
    r"given\.protocol\(\s*(?!\s|rv\.NextItem)": _CLICK,
    r"given\.protocol\(\s*(?!\s|rv\.Click)": _NEXT_ITEM,
    r"given\.experiment_options": EXPERIMENT | {"preset": "standard"},
    r"given\.scoring_options": SCORING,
    r"given\.report_options": {
        "about": "",
        "baseline": "",
        "margin": None,
        "source": "",
        "ids": False,
        "compact": False,
    },
}
#: All of them, for a notebook whose file is not known.
OPTIONAL = SCORING | {
    name: value for group in _BY_USE.values() if group is not SCORING for name, value in group.items()
}


def shipped_notebooks() -> dict[str, Path]:
    """Return the kit's own notebooks by name, from the checkout or from the installed package."""
    package = Path(__file__).parents[1]
    folder = package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    return {path.stem: path for path in sorted(folder.glob("*.ipynb"))}


def code_cells(notebook: Path, tag: str = "") -> list[str]:
    """Return the source of each code cell, or of each that has this tag."""
    try:
        cells = [cell for cell in read_json(notebook)["cells"] if cell["cell_type"] == "code"]
        return ["".join(cell["source"]) for cell in cells if not tag or tag in cell["metadata"].get("tags", [])]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{notebook} is not a readable notebook ({error}).") from None


def assignments(source: str) -> dict[str, Any]:
    """Return the names that a cell sets, with None for a value that is not written out.

    papermill's own reader would miss the second of these, for its second `=`.

    >>> assignments("a = list()\\nb = ['blocks=2']")
    {'a': None, 'b': ['blocks=2']}
    """
    found: dict[str, Any] = {}
    with suppress(SyntaxError):  # such a cell never ran
        for statement in ast.parse(TransformerManager().transform_cell(source)).body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    found[name] = None
                    with suppress(ValueError, TypeError):
                        found[name] = ast.literal_eval(value)
    return found


def declared(notebook: Path) -> dict[str, Any]:
    """Return the names and defaults in a notebook's parameters cell."""
    return assignments(next(iter(code_cells(notebook, "parameters")), ""))


def accepted(notebook: Path) -> dict[str, Any]:
    """Return the defaults of all that a notebook takes, whether its parameters cell shows it or not."""
    code = "\n".join(code_cells(notebook))
    hidden = {name: value for use, group in _BY_USE.items() if re.search(use, code) for name, value in group.items()}
    return hidden | declared(notebook)


def default_folder(notebook: str, values: Mapping[str, Any]) -> Path:
    """Return the folder for a report that was given none. It names the data, so that another log gets another.

    >>> default_folder("click", {"events": "data/shop/events.csv.gz"}).as_posix()
    'reports/click_shop_events'
    """
    data = values.get("events") or values.get("truth") or ""
    while isinstance(data, dict | list) and data:
        data = data.get("path", next(iter(data.values()))) if isinstance(data, dict) else data[0]
    words = [values.get("name") or values.get("dataset") or ""]
    if not words[0] and isinstance(data, str | Path) and data:
        path = Path(data).absolute()
        inside = path.parent.is_relative_to(Path.cwd()) and path.parent not in (Path.cwd(), Path.cwd() / "data")
        words = [path.parent.name if inside else "", re.sub(r"(\.[a-zA-Z]\w*)+$", "", path.name)]
    return Path("reports", "_".join([notebook, *re.findall(r"[\w.+-]*\w", " ".join(map(str, words)))])[:100])

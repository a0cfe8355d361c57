"""Bringing a study's notebooks up to date: their parameters move into today's notebooks."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, content_hash, read_json, write_text


class Change(NamedTuple):
    """Something that moves a study's numbers, and the parameter that keeps them."""

    last_format: int
    parameter: str
    value: Any
    reason: str
    #: Whether it bears on a notebook with these parameters. Without this, they cannot tell, and it is only stated.
    applies: Callable[[Mapping[str, Any]], object] | None = lambda known: True


def _is_ranking(known: Mapping[str, Any]) -> bool:
    return "cutoffs" in known and known.get("task", "ranking") == "ranking"


def _is_by_time(known: Mapping[str, Any]) -> bool:
    """Whether the user asked for a time split. A named protocol that has one states its own options."""
    is_asked = known.get("holdout") == "time" or any(map(known.get, ("test_from", "test_until", "gap")))
    return is_asked and known.get("like") != "time_to_split"


def _is_split_by_default(known: Mapping[str, Any]) -> bool:
    """The notebooks for the two prepared click benchmarks choose their own split."""
    is_given = known.get("part_column") or "train" in (known["events"] if isinstance(known.get("events"), dict) else ())
    is_benchmark = "release" in known or "vectors" in known
    return not (is_given or is_benchmark or known.get("like") or _is_by_time(known))


def _has_labels(known: Mapping[str, Any]) -> bool:
    is_labelled = known.get("label_column") or known.get("positive_from") is not None
    return bool(is_labelled) and not _is_ranking(known) and not known.get("negatives")


_BY_NDCG_20 = ("s3rec", "bsarec")
_BY_TIME = "A log with times is split by time."
#: A change bears on the notebooks that take its parameter, unless they set that themselves.
CHANGES = (
    Change(1, "repeats", "spare", "In ranking, a target that the user had seen is left out.", _is_ranking),
    Change(1, "filter_on", "all", "A time split filters on its training period alone."),
    Change(1, "ranks", "order", "A rank is a position in the whole ranking."),
    Change(1, "targets", "together", "In a split of your own, a user without history predicts their last event.", None),
    Change(1, "models", [{"model": "item_knn", "longest": None}], "It and friends read 2,000 events of a user.", None),
    Change(3, "metric", "ndcg@10", "s3rec and bsarec go by NDCG@20.", lambda known: known.get("like") in _BY_NDCG_20),
    Change(3, "holdout", "share", _BY_TIME, lambda known: _is_split_by_default(known) and _has_labels(known)),
    Change(3, "holdout", "last", _BY_TIME, _is_split_by_default),
    Change(3, "refit", False, "A time split refits.", _is_by_time),
    Change(3, "ties", "shuffle", "A time split groups tied events.", _is_by_time),
    Change(
        3, "hide_seen", True, "Repeats decide what is hidden.", lambda known: _is_by_time(known) and _is_ranking(known)
    ),
    Change(
        3, "targets", "last", "A time split tests every event.", lambda known: _is_by_time(known) and _is_ranking(known)
    ),
    Change(3, "targets", "together", "A click row's history has all earlier events.", _is_by_time),
    Change(3, "sampling", "uniform", "A time split draws its negatives by time.", _is_by_time),
    Change(3, "search", "none", "Cheap baselines tune themselves.", lambda known: known["trials"]),
    Change(
        3, "periods", 0, "The papers' notebooks repeat their study in three periods.", lambda known: "data_dir" in known
    ),
    Change(3, "trials", 0, "Cheap baselines get twelve trials."),
)
#: Beside `like`, these earlier defaults left its options alone. Today they would replace them.
_IDLE_BESIDE_LIKE = {"ties": "shuffle", "hide_seen": True, "refit": False}
#: What no parameter brings back, by the last format that had it.
LOST = (
    (1, "Intervals and p-values follow today's test."),
    (2, "Tuning tries other settings, and the `standard` preset suits itself to dense data."),
    (3, "The probes for shortcuts are gone, one seed gets no verdict, and `random` scores by its expected value."),
    (3, "`sten` now follows the paper's equations, and is another model."),
    (3, "Periods use the default protocol, a refit replays the first seed, and EASE's search has three penalties."),
)
_START = r"""rv\.start\(\s*["'](\w+)["'],\s*globals\(\)(?:,\s*format=(\d+))?"""


class Template(NamedTuple):
    """One of today's notebooks, and the defaults of all parameters that it takes."""

    path: Path
    defaults: Mapping[str, Any]


def upgrade_study(folder: Path, templates: Mapping[str, Template]) -> Iterator[str]:
    """Upgrade each copy of one of the kit's notebooks in the folder or one level down, and say what was done."""
    paths = [path for pattern in ("*.ipynb", "[!.]*/*.ipynb") for path in sorted(folder.glob(pattern))]
    notebooks = {path: _read(path) for path in paths if not re.search(r"\.format\d+$", path.stem)}
    if not notebooks:
        raise InputError(f"{folder} holds no notebook. Name a study's folder, as `receval init` makes it.")
    for path, notebook in notebooks.items():
        name, stated = _started_as(notebook)
        if {"papermill", "receval_cells"} & set(notebook["metadata"]):
            yield f"{path} is the record of a run, and stays as it is."
        elif name not in templates:
            yield f"{path} is no copy of one of the kit's notebooks, and stays as it is."
        elif stated >= _started_as(_read(templates[name].path))[1]:
            yield f"{path} is up to date."
        else:
            yield "\n  ".join(_upgrade(path, notebook, templates[name], stated or _format_of(notebook, name)))
    for batch in sorted([*folder.glob("*.y*ml"), *folder.glob("[!.]*/*.y*ml")]):
        text = batch.read_text(encoding="utf-8", errors="replace")
        if re.search(r"^[^#\n]*\bother_ties:", text, re.MULTILINE):
            yield f"In {batch}, replace other_ties: RULE by robustness: [all] and protocols: {{other: {{ties: RULE}}}}."
        if re.search(r"^[^#\n]*\bmodels:", text, re.MULTILINE):
            yield f"In {batch}, give `variant_of` to each ablation of the focus. Without it, a model is a rival."
        if re.search(rf"^[^#\n]*(notebook:|-) +({'|'.join(templates)})\s*([,}}#]|$)", text, re.MULTILINE):
            yield f"{batch} runs one of the kit's own notebooks, which has today's defaults. CHANGELOG.md lists them."


def cell_hash(cell: Mapping[str, Any]) -> str:
    """`released_notebooks.json` has this for each cell of each released notebook, and the names of its parameters."""
    return content_hash(_source(cell).strip())[:8]


def _upgrade(path: Path, notebook: dict[str, Any], template: Template, old_format: int) -> list[str]:
    original = path.with_suffix(f".format{old_format}.ipynb")
    if original.exists() and original.read_bytes() != path.read_bytes():
        raise InputError(f"{original} exists already, and the original of {path.name} needs that name. Move it.")
    values, statements = _parameters(path, notebook)
    said = [f"{path} was of format {old_format}. The original is kept as {original.name}."]
    said += _replace_retired(values)
    if "data_dir" in values:  # a paper's notebook, whose focus had no need to run
        focus = values.get("focus", "sten" if template.defaults["focus"] == "sten" else "")
        values["focus"] = focus if focus != "sten" or "sten" in f"{values.get('models')} {statements}" else ""
    said += _declare_ablations(values.get("models"), values.get("focus", ""))
    said += _keep_numbers(values, template.defaults, old_format)
    said += [f"No option keeps this: {loss}" for last_format, loss in LOST if old_format <= last_format]

    new = _read(template.path)
    cell = _parameters_cell(template.path, new)
    cell["source"] = _with_values(_source(cell), values, statements, template.defaults).splitlines(keepends=True)
    new["metadata"] |= {key: notebook["metadata"][key] for key in ("kernelspec",) if key in notebook["metadata"]}
    released = _released()[_started_as(notebook)[0]].get(str(old_format), [])
    if changed := [
        f"cell {number}, which begins {_source(each).strip().splitlines()[0][:60]!r}"
        for number, each in enumerate(notebook["cells"], 1)
        if _source(each).strip() and cell_hash(each) not in released and not _is_parameters(each)
    ]:
        said += [f"You had changed or added these cells. Copy what you need from {original.name}:"]
        said += [f"- {line}" for line in changed]
        reminder = "\n".join(said[-len(changed) - 1 :])
        metadata = {"tags": ["guide"]}
        new["cells"].insert(1, {"cell_type": "markdown", "id": "to-copy", "metadata": metadata, "source": reminder})
    original.write_bytes(path.read_bytes())
    write_text(path, json.dumps(new, indent=1, ensure_ascii=False) + "\n")
    return said


def _keep_numbers(values: dict[str, Any], defaults: Mapping[str, Any], old_format: int) -> Iterator[str]:
    """Add to `values` the options that keep the study's numbers."""
    if values.get("like"):
        for name in [name for name, idle in _IDLE_BESIDE_LIKE.items() if values.get(name) == idle]:
            del values[name]
    known = {**defaults, "trials": 0, **values}
    for change in CHANGES:
        if old_format > change.last_format or change.parameter not in defaults:
            continue
        line = f"{change.parameter} = {_as_python(change.value)}"
        if change.applies is None:
            yield f"Today: {change.reason} If that bears on you, keep the numbers with {line}."
        elif change.applies(known) and values.get(change.parameter, "") in ("", "auto"):
            values[change.parameter] = change.value
            yield f"Today: {change.reason} To keep the numbers, the notebook now sets {line}."
    if values.get("holdout") == "last" != known.get("holdout") and not _is_ranking(known):
        yield 'If the log has a column of labels, keep the numbers with holdout = "share" instead.'


def _replace_retired(values: dict[str, Any]) -> list[str]:
    said = []
    if values.get("ids") is True:
        values["ids"] = False
        said.append("ids is now False, so that the report can be sent. It moves no number.")
    if (other := values.pop("other_ties", "")) and other != values.get("ties"):
        if not values.get("robustness") or values.get("protocols"):  # else the usual protocols have every tie rule
            values["protocols"] = values.get("protocols", {}) | {f"ties={other}": {"ties": other}}
        values["robustness"] = ["all"]
        said.append("other_ties is now one of the protocols under robustness.")
    return said


def _declare_ablations(models: Any, focus: str) -> Iterator[str]:
    """Add `variant_of` to each model that was the focus's ablation by its name, as `sten(time=False)` was."""
    for key, entry in (
        models.items() if isinstance(models, dict) else enumerate(models if isinstance(models, list) else [])
    ):
        entry = {"model": entry} if isinstance(entry, str) else entry
        if not focus or not isinstance(entry, dict) or "variant_of" in entry:
            continue
        options = set(entry) - {"model", "seeds", "search", "optional"}
        default_name = f"{str(entry.get('model')).rpartition(':')[2]}{'(...)' if options else ''}"
        name = key if isinstance(key, str) else str(entry.get("name", default_name))
        if "grid" not in entry and re.match(rf"{re.escape(focus)}[ (\[{{]", name):
            models[key] = entry | {"variant_of": focus}
            yield f"A name no longer makes an ablation, so {name} now has variant_of={focus!r}."


def _parameters(path: Path, notebook: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that the parameters cell writes out, and the source of all its other statements."""
    source = _source(_parameters_cell(path, notebook))
    try:
        body = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(f"The parameters cell of {path} is not plain Python ({error}). Mend it first.") from None
    names = (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name))
    times_set = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    values, statements = {}, []
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if times_set[name] == 1 and _is_literal(value):
                values[name] = ast.literal_eval(value)
            case _:
                first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", [])))
                statements.append("\n".join(source.split("\n")[first - 1 : statement.end_lineno]))
    return values, statements


def _with_values(source: str, values: Mapping[str, Any], statements: list[str], defaults: Mapping[str, Any]) -> str:
    """Return today's parameters cell with these values in it, and with what it does not show at its end."""
    used = set(re.findall(r"\w+", " ".join(statements)))
    left = {
        name: value
        for name, value in values.items()
        if name not in defaults or repr(value) != repr(defaults[name]) or name in used
    }
    lines = source.split("\n")
    for statement in reversed(ast.parse(source).body):
        if isinstance(statement, ast.Assign) and (name := ast.unparse(statement.targets[0])) in left:
            last = statement.end_lineno or statement.lineno
            comment = lines[last - 1][statement.end_col_offset :]
            lines[statement.lineno - 1 : last] = [f"{name} = {_as_python(left.pop(name))}{comment}"]
    return "\n".join([*lines, *(f"{name} = {_as_python(value)}" for name, value in left.items()), *statements])


def _as_python(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_python, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_as_python(key)}: {_as_python(entry)}' for key, entry in value.items())}}}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _is_literal(value: ast.expr) -> bool:
    try:
        ast.literal_eval(value)
    except (ValueError, TypeError):
        return False
    return True


def _format_of(notebook: dict[str, Any], name: str) -> int:
    """Formats 1 to 3 did not state themselves. Return the one whose cells and parameters differ least."""
    own = {cell_hash(cell) for cell in notebook["cells"]}
    for cell in filter(_is_parameters, notebook["cells"]):
        own |= set(re.findall(r"(?m)^\w+", _source(cell)))
    released = _released()[name]
    return int(min(reversed(released), key=lambda number: len(own ^ set(released[number]))))


def _released() -> dict[str, dict[str, list[str]]]:
    stored = json.loads(files("receval_nb.upgrade").joinpath("released_notebooks.json").read_text(encoding="utf-8"))
    return {name: {number: words.split() for number, words in formats.items()} for name, formats in stored.items()}


def _started_as(notebook: dict[str, Any]) -> tuple[str, int]:
    """Return the name and the format that the notebook gives to `rv.start`, or "" and 0."""
    found = re.search(_START, "\n".join(_source(cell) for cell in notebook["cells"] if cell["cell_type"] == "code"))
    return (found[1], int(found[2] or 0)) if found else ("", 0)


def _read(path: Path) -> dict[str, Any]:
    try:
        notebook = read_json(path)
        _started_as(notebook)
        return notebook | {"metadata": dict(notebook["metadata"])}
    except FAULTS as error:
        raise InputError(f"{path} is not a readable notebook ({error!r}). Mend it, or move it away.") from None


def _parameters_cell(path: Path, notebook: dict[str, Any]) -> dict[str, Any]:
    for cell in filter(_is_parameters, notebook["cells"]):
        return cell
    raise InputError(f"{path} has no cell with the tag `parameters`. Give that tag to the cell that sets them.")


def _is_parameters(cell: Mapping[str, Any]) -> bool:
    return "parameters" in cell.get("metadata", {}).get("tags", [])


def _source(cell: Mapping[str, Any]) -> str:
    return "".join(cell["source"])

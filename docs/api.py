"""Writes api.md, beside this file, from the package's docstrings: `make api`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Any

import receval_nb as rv
from receval_nb import checks
from receval_nb.notebook.notebook_parameters import Parameters
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.shared_options import Protocol
from receval_nb.results import Tuning
from receval_nb.results.grid import Grid
from receval_nb.store.history import History

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# API reference

`make api` writes this page from the docstrings. It assumes `import receval_nb as rv`;
[concepts](concepts.md) explains the words.
"""
MODULES = {
    "rv": rv,
    "rv.plot": rv.plot,
    "rv.nn": rv.nn,
    "rv.metrics": rv.metrics,
    "rv.stats": rv.stats,
    "rv.report": rv.report,
}
RETURNED = [
    checks.Convergence,
    Fold,
    Grid,
    History,
    Parameters,
    checks.Periods,
    checks.Placebos,
    checks.Robustness,
    Tuning,
]
#: What the page shows is a promise. Of these classes, the other members are the kit's own.
SHOWN = {
    "Results": "models metrics primary has_grid grid warnings load summary compare claim t_test power by "
    "leads over_time agreement cutoffs learning_curves per_target "
    "beyond_accuracy top_items per_user values trait of only where measured merge require_complete",
    "Run": "model seed outcome settings curve losses seconds parameters warnings",
    "Grid": "rows columns models leads effects gains power power_of_mean",
    "Tuning": "spaces chosen trials",
    "Split": "protocol data train validation test first_fit events fingerprint facts summary funnel "
    "timeline audit export",
    "Fold": "protocol data train test events fingerprint facts summary funnel timeline audit",
    "Ranker": "network build criterion batch scoring query_vectors item_vectors",
    "Backbone": "summary attention_encoding",
    "Batch": "users lengths items times query_times events friend_events tensor window last positions",
    "Attention": "forward",
    **dict.fromkeys(("Command", "Predictions", "RecBole", "NextItemModel"), ""),
    **dict.fromkeys(("Convergence", "Periods", "Placebos", "Robustness"), "results skipped summary claims"),
}


def _parts() -> dict[str, dict[str, Any]]:
    parts = {title: dict(_exported(title, module)) for title, module in MODULES.items()}
    return parts | {"What the calls return": {kind.__name__: kind for kind in RETURNED}}


def page() -> str:
    parts = _parts()
    lines = [OPENING]
    for title, things in parts.items():
        links = ", ".join(f"[{name.removeprefix(f'{title}.')}](#{name.replace('.', '').lower()})" for name in things)
        lines.append(f"- **{title}**: {links}")
    for title, things in parts.items():
        lines.append(f"\n## {title}")
        for name, thing in things.items():
            lines += _entry(name, thing)
    return "\n".join(lines) + "\n"


def _exported(prefix: str, module: Any) -> Iterator[tuple[str, Any]]:
    for name in getattr(module, "__all__", None) or _defined_in(module):
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            if thing not in MODULES.values():
                yield from _exported(f"{prefix}.{name}", thing)
        elif _is_ours(thing) and (module is rv or thing is not getattr(rv, name, None)):
            yield f"{prefix}.{name}", thing


def _defined_in(module: Any) -> list[str]:
    functions = inspect.getmembers(module, inspect.isfunction)
    return [name for name, each in functions if each.__module__ == module.__name__ and not name.startswith("_")]


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("receval_nb")


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"\n### {name}\n"
    if inspect.isfunction(thing):
        yield f"`{name}{_arguments(thing)}`\n"
    elif "__init__" in vars(thing) and not hasattr(thing, "__dataclass_fields__") and _is_ours(thing.__init__):
        yield f"`{name}{_arguments(thing.__init__)}`\n"
    yield _markdown(thing)
    if inspect.isclass(thing) and (members := _members(thing)):
        yield ""
        yield from members


def shown_functions() -> dict[str, Any]:
    """Each function, constructor and method on the page, with the object that holds its docstring."""
    things = {name: thing for part in _parts().values() for name, thing in part.items()}
    methods = {
        f"{name}.{member}": inspect.unwrap(inspect.getattr_static(kind, member))
        for name, kind in things.items()
        if inspect.isclass(kind)
        for member in _shown_members(kind)
        if isinstance(inspect.getattr_static(kind, member, None), FunctionType | classmethod)
    }
    return {name: thing for name, thing in things.items() if inspect.isfunction(thing)} | methods


def _shown_members(kind: type) -> dict[str, tuple[str, str]]:
    """Its public members, with those of its bases that have no entry of their own."""
    found = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        if base is not kind and base.__name__ in rv.nn.__all__:
            found = {}
        else:
            found |= _fields(base) | _methods(base)
    if kind.__name__ in SHOWN:
        return {name: found[name] for name in SHOWN[kind.__name__].split() if name in found}
    return {name: each for name, each in found.items() if not name.startswith("_") and not name.isupper()}


def _members(kind: type) -> list[str]:
    public = _shown_members(kind).values()
    lines = [f"- {head}: {textwrap.indent(text, '  ').lstrip()}" for head, text in public if text]
    if bare := [head for head, text in public if not text]:
        lines.insert(0, f"- {', '.join(bare)}")
    return lines


def _methods(kind: type) -> dict[str, tuple[str, str]]:
    methods = {}
    for name, member in vars(kind).items():
        if isinstance(member, property | cached_property):
            methods[name] = f"`{name}`", _markdown(member)
        elif isinstance(member, FunctionType | classmethod) and not name.startswith("_"):
            methods[name] = f"`{name}{_arguments(inspect.unwrap(member))}`", _markdown(member)
    return methods


def _fields(kind: type) -> dict[str, tuple[str, str]]:
    """Each annotated attribute, with the `#:` comment above it, and its default unless a preset sets that."""
    source = textwrap.dedent(inspect.getsource(kind))
    body = ast.parse(source).body[0].body
    fields = {}
    for before, node in pairwise([None, *body]):
        if isinstance(node, ast.AnnAssign):
            above = source.splitlines()[before.end_lineno if before else 0 : node.lineno]
            value = node.value.args[0] if issubclass(kind, Protocol) else node.value  # an option's default comes first
            is_fixed = value and not isinstance(value, ast.Call) and not hasattr(kind, "STANDARD")
            default = f"={ast.unparse(value)}" if is_fixed else ""
            fields[node.target.id] = f"`{node.target.id}{default}`", " ".join(re.findall("#: (.*)", "\n".join(above)))
    return fields


def _arguments(function: Any) -> str:
    """As the source has them, without `self` and the types."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    arguments.args = [each for each in arguments.args if each.arg not in ("self", "cls")]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(arguments)})"


def _markdown(thing: Any) -> str:
    """The docstring, with its examples as code, and its arguments and result as a list."""
    paragraphs = []
    for paragraph in inspect.cleandoc(thing.__doc__ or "").split("\n\n"):
        heading, body = re.fullmatch(r"(?:([\w ]+)\n-+\n)?(.*)", paragraph, re.DOTALL).groups()
        if body.startswith(">>>"):
            body = f"```pycon\n{body}\n```"
        elif heading in ("Returns", "Yields"):
            body = f"{heading} " + re.sub(r"\n +", " ", body.replace("\n    ", ": ", 1))
        elif heading or re.match(r"[\w, *]+\n    \S", body):
            body = re.sub(r"\n +", " ", re.sub(r"^(\S.*)\n    ", r"- `\1`: ", body, flags=re.MULTILINE))
        paragraphs.append(body)
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    PAGE.write_text(page())

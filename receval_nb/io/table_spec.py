"""How a user specifies a table: where it is, and any options that cannot be detected from its content."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError, require_choice
from receval_nb.io.columns import Choice, Role, word_for
from receval_nb.io.files import located
from receval_nb.io.sources import File, Folder, is_archive

LAYOUTS = ("auto", "table", "sequences", "trec")
_PART = r"(part|chunk|data)[-._]?\d+.*|\d+(_\d+)?\..*|.*-\d+-of-\d+.*"


@dataclass(frozen=True)
class Described:
    source: Any
    chosen: Mapping[str, Choice] = field(default_factory=dict)
    sep: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    layout: str = "auto"
    lists: bool | None = None

    def __repr__(self) -> str:
        return f"<Columns of a table: {dict(self.chosen)}>"

    def applied(self, roles: Mapping[str, Role]) -> dict[str, Role]:
        for word in self.chosen:
            require_choice("A column of this table", word, [word_for(name) for name in roles])
        return {
            name: replace(role, chosen=self.chosen.get(word_for(name), role.chosen)) for name, role in roles.items()
        }


def columns(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    layout: str = "auto",
    lists: bool | None = None,
    **chosen: Choice,
) -> Described:
    """Say how to read a table whose columns or format are not detected automatically.

    The result can stand wherever a table can, as in `friends=rv.columns("trust.txt", user=0, friend=1)`. In a batch
    file, write `{path: trust.txt, user: 0, friend: 1}`.

    Parameters
    ----------
    source : path or table
        A file, a list or pattern of files, or a frame.
    sep, encoding : str, optional
        The separator, with " " for any run of spaces, and the encoding.
    sheet : str or int, optional
        The sheet of a workbook.
    layout : {"auto", "table", "sequences", "trec"}
        "sequences" are lines of `user item item ...`.
    lists : bool, optional
        Whether spaces in a cell separate several items; for attributes, also commas and semicolons.
    **chosen : str or int
        For each role, such as `user` or `score`, its column's name or its position from 0.

    Returns
    -------
    Described
        The source with these options. Nothing is read yet.
    """
    require_choice("layout", layout, LAYOUTS)
    return Described(source, chosen, {"\\t": "\t", "tab": "\t"}.get(sep or "", sep), encoding, sheet, layout, lists)


def is_described(given: Any) -> bool:
    return isinstance(given, Mapping) and "path" in given


def described(given: Any, **usual: Any) -> Described:
    """Return `given` as a `Described`, with the options in `usual` as defaults for those that it does not set."""
    if is_described(given):
        given = columns(given["path"], **{name: value for name, value in given.items() if name != "path"})
    own = given if isinstance(given, Described) else Described(given)
    shared = columns(None, **usual)
    unset = [name for name in usual if getattr(own, name) in (None, "auto")]
    return replace(own, **{name: getattr(shared, name) for name in unset})


def files_of(given: Any) -> list[File]:
    """Return the files that a path refers to.

    The path may be a file, an archive's member as in `archive.zip/member.csv`, or a glob pattern. It may also be a
    folder or an archive that holds one data file, or the numbered parts of one.
    """
    if not isinstance(given, str | os.PathLike) or not str(given):
        raise InputError(f"Expected the path of a file or a DataFrame, not {given!r:.60}.")
    path = located(given)
    if not path.exists():
        if archive := next((each for each in path.parents if each.is_file()), None):
            name = path.relative_to(archive).as_posix()
            require_choice(f"A member of {archive.name}", name, [each.inside[-1] for each in File(archive).members()])
            return [File(archive, (name,))]
        if matches := _matches(path):
            return [file for each in matches for file in files_of(each)]
    folder = Folder(path)
    if path.is_file() and not is_archive(path.name):
        return [File(path)]
    data = r"(?!readme|licen[cs]e|_|SIMULATED\.txt).*"
    found = folder.all(data)
    if len(found) > 1 and all(file.matches(_PART) for file in found):
        return _in_order(found)
    return [folder.need(data, "A data file")]


def single_file(given: Any) -> File:
    first, *others = files_of(given)
    if others:
        raise InputError(f"{given} names several files. Give the path of one.")
    return first


def _matches(pattern: Path) -> list[Path]:
    """Return a glob pattern's matches. The leading part of the path that exists is taken literally."""
    base = next(each for each in pattern.parents if each.exists())
    names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    return _in_order([base / name for name in names])


def _in_order(parts: list[Any]) -> list[Any]:
    """Sort names by the value of their numbers, so that part-2 comes before part-10."""
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), str(part)))

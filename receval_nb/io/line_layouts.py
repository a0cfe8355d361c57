"""Text files without a header: lines of `user item item ...`, and TREC's run and qrels files."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import listing
from receval_nb.io.columns import Role, candidates
from receval_nb.io.delimited import find_header
from receval_nb.io.id_kinds import stray_ids
from receval_nb.io.ids import TEXT
from receval_nb.io.list_cells import PLACE
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described
from receval_nb.io.text import TextFile

#: Lines of one width may be a table's rows, unless they are longer than this.
_WIDEST_TABLE = 8


def are_sequences(text: TextFile, roles: Mapping[str, Role], given: Described) -> bool:
    """Whether a file holds sequences: it has no header, and has one line per user or plain `user item` pairs."""
    if given.layout != "auto":
        return given.layout == "sequences"
    header = find_header(text, roles, given.sep)
    is_named = any(role.chosen is not None or candidates(header.cells, name, role) for name, role in roles.items())
    if is_named or (header.separator not in " \t" and len(header.cells) > 1):
        return False
    cells = _lines(text).str.split()
    widths = cells.str.len()
    if (widths == 2).all():
        return bool(cells.explode().str.isdigit().all())
    if not cells.str[0].is_unique or widths.max() < 2:
        return False
    if (
        widths.nunique() == 1
        and 2 < widths.iloc[0] <= _WIDEST_TABLE
        and not _share_values(np.array(cells.tolist())[:, 1:])
    ):
        raise InputError(
            f"{text.file} has no header, and {widths.iloc[0]} fields on each line: a table, or lines of `user item "
            "item ...`. For a table, give each column's position from 0; otherwise set layout='sequences'."
        )
    return True


def read_sequences(text: TextFile, *, is_asked_for: bool = False) -> InputTable:
    """Read lines of `user item item ...` into one row per item. A line without items gives a row with an empty item.

    Almost any text can be read this way. So unless the user chose this layout (`is_asked_for`), the values must look
    like ids.
    """
    cells = _lines(text).str.strip(",").str.split(r"[,\s]+" if "," in text.content else r"\s+", regex=True)
    frame = pd.DataFrame({"user": cells.str[0], "item": cells.str[1:]}).explode("item").fillna("").astype(TEXT)
    if not is_asked_for and (strays := stray_ids(frame["item"]) or stray_ids(frame["user"])):
        raise InputError(
            f"{text.file} has no header, and as lines of `user item item ...` its ids would include "
            f"{listing(strays)}, such as {examples(strays.values())}. If it is a table, add a header that names its "
            "columns. If those are ids, set layout='sequences'."
        )
    note = f"{text.file.name} was read as lines of `user item item ...`."
    frame[PLACE] = frame.groupby("user").cumcount() + 1
    return InputTable(frame, str(text.file), text.file.source, notes=[*text.notes, note])


def is_trec(text: TextFile, line_pattern: str, given: Described) -> bool:
    """Whether a file is in TREC's format. Most lines must match, since one line of sequences could match by chance."""
    if given.layout != "auto" or given.chosen:
        return given.layout == "trec"
    lines = pd.Series(text.start.split("\n")[:1000], dtype=TEXT).str.strip()
    lines = lines[(lines != "") & ~lines.str.startswith("#")]
    fitting = lines.str.fullmatch(line_pattern)
    return bool(len(lines) and (fitting.mean() >= 0.9 or (fitting.any() and lines.str.contains(r"\sQ0\s").all())))


def read_trec(text: TextFile, columns: Mapping[str, int], width: int) -> InputTable:
    lines = _lines(text)
    lines = lines[~lines.str.startswith("#")]
    cells = lines.str.split()
    note = f"{text.file.name} was read as TREC's format."
    table = InputTable(pd.DataFrame({"line": lines}), str(text.file), text.file.source, notes=[*text.notes, note])
    table.refuse(cells.str.len() != width, "line", f"a TREC line needs {width} fields", "Ids cannot hold spaces.")
    return replace(table, frame=pd.DataFrame({role: cells.str[i] for role, i in columns.items()}).astype(TEXT))


def _lines(text: TextFile) -> pd.Series:
    """Return the lines that are not blank, indexed by line number."""
    lines = pd.Series(text.content.split("\n"), dtype=TEXT).str.strip()
    lines.index += 1
    return lines[lines != ""]


def _share_values(columns: np.ndarray) -> bool:
    """Whether each column shares many values with the others, as columns of items do and ratings or times do not."""
    return all(np.isin(own, np.delete(columns, i, axis=1)).mean() > 0.3 for i, own in enumerate(columns.T))

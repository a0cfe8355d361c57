"""A user's own section, from text, figures and frames."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import matplotlib.figure
import matplotlib.text
import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.report.anonymise import scrub
from receval_nb.report.section import Block, Section, Snapshot
from receval_nb.report.tables import ABSENT, Cell, Table, numeric
from receval_nb.results.inspection import Inspection

_MOST_ROWS = 200


def own_section(number: int, title: str, content: Sequence[Any], *, simulated: bool) -> Section:
    if not isinstance(title, str) or not title.strip() or not content:
        raise InputError('Give a title and something to show, like report.add("My analysis", "A sentence.", figure).')
    slug = "_".join(["own", str(number), *re.findall("[a-z0-9]+", title.lower())])[:60]
    blocks: list[Block] = []
    written: list[Any] = [title]
    for place, entry in enumerate(content, 1):
        captioned = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str)
        shown, caption = entry if captioned else (entry, title)
        if isinstance(shown, str) and not captioned:
            blocks.append(scrub(shown))
            written.append(shown)
        elif isinstance(shown, pd.DataFrame | pd.Series):
            blocks.append(table := frame_table(f"{slug}_{place}", pd.DataFrame(shown), scrub(caption)))
            written += [caption, table.frame]
        elif isinstance(drawing := getattr(shown, "figure", None), matplotlib.figure.Figure):
            blocks.append(Snapshot.of(f"{slug}_{place}", drawing, scrub(caption), simulated=simulated))
            written += [caption, [text.get_text() for text in drawing.findobj(matplotlib.text.Text)]]
        else:
            raise InputError(
                f"A report cannot show a {type(shown).__name__}. Give text, a matplotlib or seaborn figure, or a "
                "DataFrame; or a figure or frame with its caption, as (frame, 'A caption.')."
            )
    return Section(slug, scrub(title), blocks, simulated, own_content=written)


def case_study(number: int, title: str, case: Inspection) -> Section:
    """Show one user's history and what each model made of it. Without ids, only the ranks or scores stay."""
    slug = f"own_{number}_case"
    frames = case.shown_frames()
    blocks: list[Block] = [
        frame_table(f"{slug}_{place}", frame.reset_index(drop=True), caption)
        for place, (caption, frame) in enumerate(frames.items(), 1)
    ]
    bare = case.models.filter(["model", "seed", "rank", "tied", "candidates", "label", "score"])
    caption = f"What each model made of one user with {count(len(case.history), 'event')}. Ids and titles are left out."
    answer = "It is one example, and shows nothing about other users."
    anonymous = [frame_table(f"{slug}_1", bare, caption)]
    return Section(slug, scrub(title), blocks, answer=answer, own_content=[title], blocks_without_ids=anonymous)


def frame_table(name: str, given: pd.DataFrame, caption: str) -> Table:
    numbered = given.index.names == [None] and isinstance(given.index, pd.RangeIndex)
    frame = given.reset_index(drop=numbered, allow_duplicates=True)
    levels = [column if isinstance(column, tuple) else (column,) for column in frame.columns]
    header = [scrub(" ".join(map(str, column)).strip()) for column in levels]
    rows = [list(map(_cell, row)) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
    if len(rows) < len(frame):
        caption += f" (The first {len(rows)} of {len(frame):,} rows; the table's CSV file has all.)"
    return Table(name, caption, header, rows, frame.set_axis(header, axis="columns"))


def _cell(value: Any) -> Cell:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return Cell(scrub(str(value)))
    if pd.isna(value):
        return ABSENT
    if isinstance(value, numbers.Integral):
        return numeric(str(value))
    return numeric(f"{float(value):.4g}" if abs(float(value)) < 1000 else f"{float(value):.0f}")

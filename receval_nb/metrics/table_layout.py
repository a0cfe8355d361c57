"""From the grid of a paper's table to one row for each model and dataset.

The metrics may head the columns or the rows. Datasets may lie side by side, or under each other.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from receval_nb.common.errors import InputError, examples
from receval_nb.io.pasted_tables import Grid
from receval_nb.metrics.table_cells import (
    Metric,
    is_change,
    is_missing_score,
    names_a_gain,
    names_a_metric,
    read_score,
    split_heading,
)


class Cell(NamedTuple):
    heading: str
    text: str


@dataclass(frozen=True)
class Row:
    """One model on one dataset. `labels` has its name, its dataset, and the cells of any other columns."""

    labels: dict[str, str]
    cells: dict[Metric, Cell]


@dataclass(frozen=True)
class Panel:
    """The rows under one header, and the names of the rows and columns whose numbers are not among them."""

    rows: list[Row]
    left_out: list[str]


class _Column(NamedTuple):
    place: int
    heading: str
    metric: Metric
    dataset: str


def panels_in(grid: Grid, name: str) -> list[Panel]:
    """Return the grid's panels, or none if it names no metric. `name` is the table's, for messages."""
    rows = [[_cleaned(cell) for cell in row] for row in grid]
    rows = [row for row in rows if any(row)]
    if not any(map(_metrics_in, rows)):
        return []
    _refuse_long_rows(rows, name)
    columns = [list(column) for column in itertools.zip_longest(*rows, fillvalue="") if any(column)]
    rows = [list(row) for row in zip(*columns, strict=True)]
    while len(rows) > 1 and _is_title(rows[0]):
        del rows[0]
    columns = [list(column) for column in zip(*rows, strict=True)]
    if max(map(_metrics_in, columns)) > max(map(_metrics_in, rows)):
        return [_panel(*_header_and_body(_transposed(rows)), name, is_transposed=True)]
    return [_panel(header, body, name) for header, body in _stacked(rows)]


def _cleaned(cell: str) -> str:
    """Tidy a cell's spaces, and undo pandas' renaming of headings: "Unnamed: 3" if blank, and ".1" on a repeat."""
    return re.sub(r"^Unnamed: \d+.*|(@\d+)\.\d+$", r"\1", " ".join(cell.split()))


def _metrics_in(cells: Sequence[str]) -> int:
    return len({cell for cell in cells if names_a_metric(cell) or (len(cell) > 2 and split_heading(cell))})


def _is_number(cell: str) -> bool:
    return read_score(cell) is not None or is_change(cell)


def _is_title(row: list[str]) -> bool:
    """Whether the row has one text, which starts in its first cell. It may span the others."""
    return bool(row[0]) and set(row) <= {row[0], ""}


def _refuse_long_rows(rows: Grid, name: str) -> None:
    """Raise if a row has a number beyond the last heading, since its cells may have shifted to the wrong columns."""
    ends = [max(place for place, cell in enumerate(row) if cell) for row in rows]
    headed = max((end for row, end in zip(rows, ends, strict=True) if not any(map(_is_number, row))), default=None)
    for row, end in zip(rows, ends, strict=True):
        if headed and end > headed and _is_number(row[end]):
            raise InputError(
                f"{name}: the row {examples(filter(None, row))} has more cells than there are headings. Give each "
                "column a heading, like HR@10. In CSV, put quotes around a cell with a comma; in LaTeX, write "
                "a percent sign as \\%."
            )


def _transposed(rows: Grid) -> Grid:
    """Turn a table whose metrics head the rows. The title of a section is put beside each of the section's rows."""
    kept: Grid = []
    title = ""
    for row in rows:
        if _is_title(row) and not names_a_metric(row[0]):
            title = row[0]
        elif not kept or row != rows[0]:
            kept.append([title, *row])
    return [list(column) for column in zip(*kept, strict=True) if any(column)]


def _header_and_body(rows: Grid) -> tuple[Grid, Grid]:
    """Split rows into header and body.

    The header ends with the row of metric names, or with any rows of cut-offs, datasets or units that follow it.
    """
    end = next((number + 1 for number, row in enumerate(rows) if _metrics_in(row)), 1)
    while end < len(rows) and _is_header_row(rows[end]):
        above = rows[end - 1][1:]
        spans_datasets = end == 1 and ("" in above or len(set(above)) < len(above))
        if not spans_datasets and not _metrics_in(rows[end]):
            break
        end += 1
    if end < len(rows) and not rows[end][0] and _metrics_in(rows[end - 1]) and all(map(is_missing_score, rows[end])):
        end += 1  # a row of units, such as percent signs
    return rows[:end], rows[end:]


def _is_header_row(row: list[str]) -> bool:
    texts = [cell for cell in row[1:] if cell]
    return bool(texts) and not _is_title(row) and not any(_is_number(cell) or is_missing_score(cell) for cell in texts)


def _stacked(rows: Grid) -> Iterator[tuple[Grid, Grid]]:
    """Yield each header with its rows. A wide table is often cut in two, each half under a header of its own."""
    while rows:
        header, rest = _header_and_body(rows)
        end = next((number for number, row in enumerate(rest) if _metrics_in(row) > 1), len(rest))
        while 0 < end < len(rest) and _is_header_row(rest[end - 1]):
            end -= 1
        yield header, rest[:end]
        rows = rest[end:]


def _panel(header: Grid, body: Grid, name: str, *, is_transposed: bool = False) -> Panel:
    first_score = next((place for place, cells in enumerate(zip(*header, strict=True)) if _metrics_in(cells)), 0)
    headings = _headings(header, first_score)
    columns = _metric_columns(header, headings, first_score, name)
    unheaded = [row[place] for row in body for place in range(first_score, len(headings)) if not headings[place]]
    if not is_transposed and (numbers := list(filter(_is_number, unheaded))):
        raise InputError(
            f"{name} has numbers under no heading, such as {examples(numbers)}. Head each column with its metric and "
            "cut-off, like MRR@10."
        )
    used = [column.place for column in columns]
    others = [place for place in range(len(headings)) if place not in used]
    gains = [place for place in others if place >= first_score and _is_gain_column(header, headings, body, place)]
    left_out = [headings[place] for place in others if place in gains or names_a_metric(headings[place])]
    labelled = {place: headings[place] for place in others if place not in gains}
    for place in range(first_score):
        # The corner of a transposed table says "Metric", which does not describe the models.
        labelled[place] = "" if is_transposed else _filled([row[place] for row in header])[-1]
    label_names = _label_names(labelled, first_score)
    has_datasets = any(column.dataset for column in columns)
    dataset_label = "columns" if "dataset" in map(str.lower, label_names.values()) else "dataset"

    models = []
    for section, row in _sections(_filled_down(body, max(first_score - 1, 0))):
        labels = {"section": section} if section else {}
        labels |= {label: row[place] for place, label in label_names.items()}
        if _is_gain_row(row[:first_score], [row[place] for place in used]):
            left_out.append(" ".join(filter(None, row[:first_score])) or "a row of gains")
        else:
            models.append((labels, row))
    rows = []
    for dataset in dict.fromkeys(column.dataset for column in columns):
        own = [column for column in columns if column.dataset == dataset]
        for labels, row in models:
            cells = {column.metric: Cell(column.heading, row[column.place]) for column in own}
            rows.append(Row({dataset_label: dataset} | labels if has_datasets else labels, cells))
    return Panel(rows, left_out)


def _headings(header: Grid, first_score: int) -> list[str]:
    """Join each column's header cells. In all rows but the last, a text also heads the blank cells after it."""
    rows = [row[:first_score] + _filled(row[first_score:]) for row in header[:-1]] + header[-1:]
    return [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*rows, strict=True)]


def _filled(cells: Sequence[str]) -> list[str]:
    return list(itertools.accumulate(cells, lambda before, cell: cell or before, initial=""))[1:]


def _filled_down(body: Grid, n_columns: int) -> Grid:
    """Fill the blank cells of the first `n_columns` with the name above them, such as a dataset's."""
    columns = [list(column) for column in zip(*body, strict=True)]
    columns[:n_columns] = [_filled(column) if column[0] else column for column in columns[:n_columns]]
    return [list(row) for row in zip(*columns, strict=True)]


def _sections(body: Grid) -> Iterator[tuple[str, list[str]]]:
    """Yield each row with the title above it. A title spans several cells; a name in one cell is a model's."""
    title = ""
    for row in body:
        if _is_title(row) and row.count(row[0]) > 1 and not _is_number(row[0]) and not is_missing_score(row[0]):
            title = row[0]
        else:
            yield title, row


def _metric_columns(header: Grid, headings: list[str], first_score: int, name: str) -> list[_Column]:
    """Return the columns that can be checked, each with its dataset."""
    columns = []
    for place, heading in enumerate(headings):
        if (found := split_heading(heading)) and not _names_gains(header, place, found[1]):
            columns.append(_Column(place, heading, *found))
    if columns and (_has_repeats(columns) or (len(header) > 1 and not columns[0].dataset)):
        columns = _in_blocks(columns, header)
    if _has_repeats(columns):
        raise InputError(
            f"{name} has one metric in several columns, and does not say which dataset each belongs to. Name the "
            "datasets in a row above the metrics, or give each dataset rows of its own."
        )
    columns = _without_precision(columns, name)
    datasets = [column.dataset for column in columns]
    if len(header) > 1 and len(set(datasets)) > 1 and len({column.metric for column in columns}) == len(columns):
        raise InputError(
            f"{name} has different metrics under each of {examples(dict.fromkeys(datasets))}. If all are of one "
            "dataset, remove the row with these names. If they are datasets, check each one's columns as a table of "
            "its own."
        )
    return [column for column in columns if datasets.count(column.dataset) > 1]


def _has_repeats(columns: list[_Column]) -> bool:
    return len({(column.dataset, column.metric) for column in columns}) < len(columns)


def _in_blocks(columns: list[_Column], header: Grid) -> list[_Column]:
    """Assign columns to datasets whose name may stand above any one of their columns.

    A new dataset starts wherever a metric repeats.
    """
    blocks: list[list[_Column]] = [[]]
    for column in columns:
        if any(column.metric == each.metric for each in blocks[-1]):
            blocks.append([])
        blocks[-1].append(column)
    renamed = []
    for block in blocks:
        above = (row[column.place] for row in header for column in block)
        names = {cell for cell in above if not is_missing_score(cell) and not _metrics_in([cell])}
        if len(names) > 1:
            return columns
        renamed += [column._replace(dataset=min(names, default="")) for column in block]
    return renamed


def _without_precision(columns: list[_Column], name: str) -> list[_Column]:
    """Drop the columns of precision, which is not checked.

    P@k is taken for precision only beside a recall at the same k. Alone it may mean the hit rate, so it is refused.
    """
    known = {(column.dataset, *column.metric) for column in columns}
    for column in columns:
        family, k = column.metric
        if family == "precision" and (column.dataset, "recall", k) not in known:
            raise InputError(
                f"{name}: {column.heading!r} may be the precision, or the hit rate, as papers on sessions write it. "
                f"If it is the share of targets in the top {k}, call it HR@{k}; if it is the precision, remove it. Do "
                "the same for the other cut-offs."
            )
    return [column for column in columns if column.metric[0] != "precision"]


def _names_gains(header: Grid, place: int, rest_of_heading: str) -> bool:
    return names_a_gain(rest_of_heading) or any(names_a_gain(row[place]) for row in header)


def _is_gain_column(header: Grid, headings: list[str], body: Grid, place: int) -> bool:
    found = split_heading(headings[place])
    return _names_gains(header, place, found[1] if found else "") or _are_changes([row[place] for row in body])


def _is_gain_row(labels: list[str], cells: list[str]) -> bool:
    return any(map(names_a_gain, labels)) or _are_changes(cells)


def _are_changes(cells: list[str]) -> bool:
    """Whether some cells have a sign, and no others are scores. A gain of 0 has no sign."""
    return any(map(is_change, cells)) and not any((score := read_score(cell)) and score.number for cell in cells)


def _label_names(headings: dict[int, str], first_score: int) -> dict[int, str]:
    """Give each column a name of its own. The last one before the scores holds the models, if it has no heading."""
    names: dict[int, str] = {}
    for place, heading in headings.items():
        name = heading or ("model" if place == first_score - 1 else f"column {place + 1}")
        names[place] = f"{name} {place + 1}" if name in names.values() else name
    return names

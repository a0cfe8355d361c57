"""A grid of models: one entry that stands for every combination along one or two axes."""

import itertools
from collections.abc import Mapping
from typing import Any

from receval_nb.common.errors import InputError
from receval_nb.protocols.interface import Configurable
from receval_nb.results.run import GridCell


def is_grid(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "grid" in entry


def expand(entry: Mapping[str, Any]) -> list[tuple[GridCell, dict[str, Any]]]:
    """Each cell and its model. The first axis gives the rows, and options beside the grid hold for all.

    A value may be a mapping, to bring options of its own and a "name".

    >>> grid = {"grid": {"blocks": [2], "encoding": ["none", {"encoding": "cape", "position_width": 8}]}, "model": "m"}
    >>> [(model["name"], model.get("position_width")) for _, model in expand(grid)]
    [('blocks=2 + none', None), ('blocks=2 + cape', 8)]
    """
    axes = entry["grid"]
    common = {key: value for key, value in entry.items() if key != "grid"}
    listed = isinstance(axes, Mapping) and all(isinstance(each, list | tuple) and each for each in axes.values())
    if listed and len(axes) == 1 and "model" in common and "model" not in axes:
        axes = {"model": [common.pop("model")], **axes}
    if not listed or len(axes) != 2:
        raise InputError(
            f"A grid needs two lists, for its rows and its columns, or one list and a model, not {axes!r:.80}. Write "
            "it like {grid: {model: [din, bst], encoding: [none, cape]}} or {model: svd, grid: {factors: [8, 32]}}."
        )
    if clash := [key for key in ("name", *axes) if key in common]:
        raise InputError(f"{clash[0]} cannot stand beside a grid, since each cell has its own. Remove it.")
    steps = [[_axis_value(axis, value) for value in values] for axis, values in axes.items()]
    return [
        ((row, column), common | across | down | {"name": f"{row} + {column}"})
        for (row, across), (column, down) in itertools.product(*steps)
    ]


def _axis_value(axis: str, value: Any) -> tuple[str, dict[str, Any]]:
    options = dict(value) if isinstance(value, Mapping) else {axis: value}
    if axis not in options:
        raise InputError(f"In the grid, {value!r} does not say which {axis} it is. Add `{axis}` to it.")
    own = options[axis]
    name = own.rpartition(":")[2] if isinstance(own, str) else f"{axis}={own}"
    if isinstance(own, type | Configurable):
        name = own.__name__ if isinstance(own, type) else own.label
    return str(options.pop("name", name)), options

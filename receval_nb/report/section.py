"""`Section`: one titled part of a report, which also displays by itself in a notebook."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import matplotlib.figure

from receval_nb.report.page import Rendered, render_blocks, stylesheet
from receval_nb.report.plotting import SIMULATED, SIMULATED_LOOK, at_column_width, theme
from receval_nb.report.tables import Table

_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True, eq=False)
class Figure:
    """A caption says what to see. `small` figures stand side by side where there is room."""

    template: ClassVar[str] = "figure"

    name: str
    drawing: matplotlib.figure.Figure
    caption: str
    small: bool = False

    @cached_property
    def png(self) -> bytes:
        return _saved(self.drawing, "png")

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    def pdf(self) -> bytes:
        return _saved(at_column_width(self.drawing), "pdf")


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot(Figure):
    """A user's figure as it was when it was added, at its own size."""

    files: Mapping[str, bytes]

    @classmethod
    def of(cls, name: str, drawing: matplotlib.figure.Figure, caption: str, *, simulated: bool) -> "Snapshot":
        from matplotlib import pyplot  # slow to import

        mark = drawing.text(1, 1, SIMULATED, ha="right", va="bottom", visible=simulated, **SIMULATED_LOOK)
        files = {kind: _saved(drawing, kind, bbox_inches="tight") for kind in _UNDATED}
        mark.remove()
        pyplot.close(drawing)  # or a notebook would show it twice
        return cls(name, drawing, caption, files=files)

    @cached_property
    def png(self) -> bytes:
        return self.files["png"]

    def pdf(self) -> bytes:
        return self.files["pdf"]


def _saved(drawing: matplotlib.figure.Figure, kind: str, **options: Any) -> bytes:
    with theme():
        drawing.savefig(buffer := io.BytesIO(), format=kind, dpi=160, metadata=_UNDATED[kind], **options)
    return buffer.getvalue()


@dataclass(frozen=True)
class Text:
    """`kind` is "lead", "command", "list" or "warnings". A plain string is a paragraph."""

    template: ClassVar[str] = "text"

    kind: str
    lines: Sequence[str]


Block = str | Text | Table | Figure


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    """It may also give the report a `claim` to open with, `cautions` for the opening, and `methods`."""

    id: str
    title: str
    blocks: Sequence[Block]
    simulated: bool = False
    knows_target_time: bool = False
    claim: str = ""
    #: The difference in the primary metric that the claim is about.
    difference: float | None = None
    cautions: Sequence[str] = ()
    #: What each shortcut that works is worth, in the primary metric.
    shortcuts: Mapping[str, float] = field(default_factory=dict)
    methods: Sequence[str] = ()
    #: Its entries in `results.json`.
    record: Mapping[str, Any] = field(default_factory=dict)
    #: The report that it belongs to.
    report: str = ""

    def __post_init__(self) -> None:
        marks: dict[str, Any] = {"simulated": self.simulated, "knows_target_time": self.knows_target_time}
        marked = [replace(each, **marks) if isinstance(each, Table) else each for each in self.blocks]
        object.__setattr__(self, "blocks", marked)

    @cached_property
    def rendered(self) -> Rendered:
        return Rendered(self.id, self.title, render_blocks(self.blocks))

    @property
    def part(self) -> Rendered:
        """Release 1's name for `rendered`."""
        return self.rendered

    def __repr__(self) -> str:
        lines = [self.title + (" (simulated data)" if self.simulated else "")]
        for block in self.blocks:
            lines += [block] if isinstance(block, str) else block.lines if isinstance(block, Text) else []
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        # The renderer takes what follows the style. MathJax must leave a model called $c$ alone.
        shown = {"text/html": f"<style>{stylesheet()}</style>{self.rendered.html}", "text/plain": repr(self)}
        return shown, {
            "receval": {"id": self.id, "title": self.title, "simulated": self.simulated, "report": self.report}
        }

"""`Section`: one titled part of a report, which also displays by itself in a notebook."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.figure

from receval_nb.report.page import Part, render_part, stylesheet
from receval_nb.report.plotting import at_column_width, theme
from receval_nb.report.tables import Table


@dataclass(frozen=True, eq=False)
class Figure:
    """A caption says what to see. `small` figures stand side by side where there is room."""

    name: str
    drawing: matplotlib.figure.Figure
    caption: str
    small: bool = False

    @cached_property
    def png(self) -> bytes:
        return _saved(self.drawing, "png", {"Software": None})

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    def pdf(self) -> bytes:
        return _saved(at_column_width(self.drawing), "pdf", {"CreationDate": None})


def _saved(drawing: matplotlib.figure.Figure, kind: str, metadata: dict[str, None]) -> bytes:
    with theme():
        drawing.savefig(buffer := io.BytesIO(), format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()


@dataclass(frozen=True)
class Text:
    """`kind` is "lead", "command", "list" or "warnings". A plain string is a paragraph."""

    kind: str
    lines: Sequence[str]


Block = str | Text | Table | Figure


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
    simulated: bool = False

    @cached_property
    def part(self) -> Part:
        return Part(self.id, self.title, render_part(self.blocks))

    def __repr__(self) -> str:
        lines = [self.title + (" (simulated data)" if self.simulated else "")]
        for block in self.blocks:
            lines += [block] if isinstance(block, str) else block.lines if isinstance(block, Text) else []
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        # The renderer takes what follows the style. MathJax must leave a model called $c$ alone.
        shown = {"text/html": f"<style>{stylesheet()}</style>{self.part.html}", "text/plain": repr(self)}
        return shown, {"receval": {"id": self.id, "title": self.title, "simulated": self.simulated}}

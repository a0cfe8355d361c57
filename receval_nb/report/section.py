"""`Section`: one titled part of a report, which also displays by itself in a notebook."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any, ClassVar, cast

import matplotlib.figure
import matplotlib.text
from matplotlib.axes import Axes
from PIL import Image

from receval_nb.common.errors import DataWarning
from receval_nb.plot.style import SIMULATED, SIMULATED_LOOK, at_column_width, for_report, theme
from receval_nb.report.checklist_answers import Checklist
from receval_nb.report.page import Rendered, data_uri, render_blocks, stylesheet
from receval_nb.report.tables import Table

_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True, eq=False)
class Figure:
    """A figure with its caption. `small` figures stand side by side where there is room."""

    template: ClassVar[str] = "figure"

    name: str
    drawing: matplotlib.figure.Figure
    caption: str
    small: bool = False

    @classmethod
    def drawn(cls, name: str, draw: Callable[[], Axes], caption: str) -> "Figure":
        """Return what a function of `rv.plot` draws."""
        with for_report():
            return cls(name, cast(matplotlib.figure.Figure, draw().figure), caption)

    @cached_property
    def png(self) -> bytes:
        """The figure as a PNG with a palette, which takes a third of the bytes. Figures are most of a page's size."""
        uncompressed = _saved(self.drawing, "png", pil_kwargs={"compress_level": 0})
        Image.open(io.BytesIO(uncompressed)).convert("RGB").quantize(96).save(file := io.BytesIO(), "png")
        return file.getvalue()

    @property
    def uri(self) -> str:
        return data_uri(self.png, "image/png")

    @property
    def words(self) -> str:
        return " ".join(text.get_text() for text in self.drawing.findobj(matplotlib.text.Text))

    def pdf(self) -> bytes:
        return _saved(at_column_width(self.drawing), "pdf")


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot(Figure):
    """A user's figure as it was when it was added, at its own size."""

    files: Mapping[str, bytes]

    @classmethod
    def of(cls, name: str, drawing: matplotlib.figure.Figure, caption: str, *, simulated: bool) -> "Snapshot":
        from matplotlib import pyplot  # slow to import

        if not any(axes.has_data() or axes.texts or axes.tables for axes in drawing.axes) and not drawing.texts:
            message = (
                f"The figure for {caption!r} is blank. Draw it and add it in one cell: a notebook closes it after each."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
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
    with theme(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # saving a report names them all, once
        drawing.savefig(buffer := io.BytesIO(), format=kind, dpi=160, metadata=_UNDATED[kind], **options)
    return buffer.getvalue()


@dataclass(frozen=True)
class Text:
    """Lines of one `kind`: "lead", "command", "list", "warnings" or "failures". A paragraph is a plain string."""

    template: ClassVar[str] = "text"

    kind: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """A small table of short statements, by their headings."""

    template: ClassVar[str] = "facts"

    facts: Mapping[str, str]

    @property
    def lines(self) -> list[str]:
        return [f"{heading}: {fact}" for heading, fact in self.facts.items()]


class Cited(str):
    """Words of the methods that a citation follows in LaTeX. `citation` is BibTeX."""

    citation: str

    def __new__(cls, words: str, citation: str) -> "Cited":
        cited = super().__new__(cls, words)
        cited.citation = citation
        return cited


@dataclass(frozen=True)
class Kept:
    """A part of an earlier page that cannot be drawn from outcomes, as inert HTML with the files that belong to it."""

    template: ClassVar[str] = "kept"
    html: str
    files: Mapping[str, bytes]


Block = str | Text | Facts | Table | Figure | Checklist | Kept


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    """A titled list of blocks.

    On the page it is folded away under its title and its `answer`, unless it has blocks to be `shown`.
    """

    id: str
    title: str
    blocks: Sequence[Block]
    simulated: bool = False
    knows_target_time: bool = False
    is_validation: bool = False
    answer: str = ""
    #: How many of the first blocks stand open. The rest are folded under the heading `more`.
    shown: int = 0
    more: str = ""
    #: By each model's name, the id of its row in the table of models and its sentence. Tables link their names to it.
    glossary: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: The id of the section that it stands in on the page, if any.
    under: str = ""
    #: Its entries in `results.json`.
    record: Mapping[str, Any] = field(default_factory=dict)
    #: The texts and frames in it that the author wrote. Under `ids=False` they may hold no user's id.
    own_content: Sequence[Any] = ()
    #: The blocks to save in place of its own under `ids=False`, if those may show ids.
    blocks_without_ids: Sequence[Block] | None = None
    #: Whether those lack more than the ids themselves, which the author is then told.
    loses_content_without_ids: bool = False
    #: The report that it belongs to.
    report: str = ""

    def __post_init__(self) -> None:
        marks = {mark: getattr(self, mark) for mark in ("simulated", "knows_target_time", "is_validation")}
        marked = [replace(each, **marks) if isinstance(each, Table) else each for each in self.blocks]
        object.__setattr__(self, "blocks", marked)

    def without_ids(self) -> "Section":
        """The section as it is saved under `ids=False`."""
        return self if self.blocks_without_ids is None else replace(self, blocks=self.blocks_without_ids)

    @cached_property
    def rendered(self) -> Rendered:
        html = render_blocks(self.blocks, self.shown, self.more, self.glossary)
        return Rendered(self.id, self.title, html, self.answer, not self.shown, self.under)

    def __repr__(self) -> str:
        lines = [self.title + (" (simulated data)" if self.simulated else "")]
        lines += [self.answer] if self.answer and self.answer not in self.blocks else []
        for block in self.blocks:
            if isinstance(block, str):
                lines.append(block)
            elif isinstance(block, Text | Facts | Checklist):
                lines += block.lines
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        # The renderer takes what follows the style. MathJax must leave a model called $c$ alone.
        shows_answer = self.answer and not self.shown and self.answer not in self.blocks
        answer = f"<p>{escape(self.answer)}</p>" if shows_answer else ""
        html = f'<style>{stylesheet()}</style><div class="mathjax_ignore">{answer}</div>{self.rendered.html}'
        shown = {"text/html": html, "text/plain": repr(self)}
        return shown, {
            "receval": {"id": self.id, "title": self.title, "simulated": self.simulated, "report": self.report}
        }

"""`Caution`: one warning, as data."""

from collections.abc import Mapping
from typing import Literal, Self

#: What a reviewer asks of a study. A user's own warning bears on none that the kit knows.
Question = Literal["rivals", "tuning", "training", "size", "leaks", "data", ""]


#: The `kind` of the caution on a run that its limit of epochs stopped.
AT_LIMIT = "stopped by the limit"
#: The `kind` of a caution that only counts what was handled as asked, and so is no concern by itself.
COUNTED = "counted"
#: The `kind` of the caution on files that were given as two seeds and are one.
SAME_SEEDS = "same seeds"


class Caution(str):
    """A fact for the reader, the question that it bears on, and any advice for the author.

    It is also the text of fact and advice together, so a list of cautions is a list of warnings. A notebook shows the
    advice, and the page hides it. `kind` names the finding, where code must recognise it.

    >>> caution = Caution("Most targets are repeats.", "Set hide_seen=False.", "data")
    >>> caution, caution.fact
    ('Most targets are repeats. Set hide_seen=False.', 'Most targets are repeats.')
    """

    fact: str
    advice: str
    question: Question
    kind: str

    def __new__(cls, fact: str, advice: str = "", question: Question = "", kind: str = "") -> Self:
        caution = super().__new__(cls, f"{fact} {advice}" if advice else fact)
        vars(caution).update(fact=fact, advice=advice, question=question, kind=kind)
        return caution

    @classmethod
    def of(cls, warning: object) -> "Caution":
        """Return a caution as it is, one from its `record`, or any other warning as a fact that is shown whole."""
        if isinstance(warning, Caution):
            return warning
        return cls(**warning) if isinstance(warning, Mapping) and "fact" in warning else cls(str(warning))

    @property
    def record(self) -> dict[str, str]:
        """Its parts, to store as JSON."""
        return dict(vars(self))

    def about(self, subject: str) -> "Caution":
        """Return the same caution, with its subject in front."""
        return Caution(f"{subject}: {self.fact}", self.advice, self.question, self.kind)


def records_of(warnings: tuple[str, ...] | list[str]) -> list[dict[str, str]]:
    return [Caution.of(warning).record for warning in warnings]

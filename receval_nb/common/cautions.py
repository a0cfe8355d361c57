"""`Caution`: a warning that keeps its fact and its advice in separate fields."""

from collections.abc import Mapping
from typing import Literal, Self

#: The question of the reviewer's checklist that a caution concerns. It is empty for a user's own warning.
Question = Literal["rivals", "tuning", "training", "size", "leaks", "data", ""]


#: The `kind` of the caution on a run that was stopped by its limit of epochs.
AT_LIMIT = "stopped by the limit"
#: The `kind` of a caution that only reports how many cases were handled as the user chose. It is no cause for concern.
COUNTED = "counted"
#: The `kind` of the caution on prediction files that were given as different seeds but hold the same run.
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
        """Convert a warning, or a stored `record`, to a caution. Plain text becomes a fact without advice."""
        if isinstance(warning, Caution):
            return warning
        return cls(**warning) if isinstance(warning, Mapping) and "fact" in warning else cls(str(warning))

    @property
    def record(self) -> dict[str, str]:
        """The caution's fields as a dict, to store as JSON."""
        return dict(vars(self))

    def about(self, subject: str) -> "Caution":
        """Return the same caution, with its subject in front."""
        return Caution(f"{subject}: {self.fact}", self.advice, self.question, self.kind)


def records_of(warnings: tuple[str, ...] | list[str]) -> list[dict[str, str]]:
    return [Caution.of(warning).record for warning in warnings]

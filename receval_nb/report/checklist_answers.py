"""The checklist's questions, and the types that hold its answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from receval_nb.common.cautions import Question

#: A question holds only if a check ran that could have failed.
HOLDS, CONCERN, NOT_CHECKED = "holds", "concern", "not checked"
STATUSES = "Holds: a check passed. Concern: the verdict may mislead. Not checked: the kit cannot tell."
QUESTIONS: dict[Question, str] = {
    "rivals": "Are the rivals strong?",
    "tuning": "Was the leader tuned no more than its rival?",
    "training": "Did training finish?",
    "size": "Is the study large enough for its verdict?",
    "leaks": "Does the verdict survive without leaks?",
    "data": "Is the data what it seems?",
}


class Answer(NamedTuple):
    status: str
    text: str
    #: For the author. A notebook and the terminal show it, and the page hides it.
    advice: str = ""


@dataclass(frozen=True)
class Checklist:
    """The answers, as a block of the page."""

    template: ClassVar[str] = "checklist"
    legend: ClassVar[str] = STATUSES
    answers: Mapping[Question, Answer]

    @property
    def rows(self) -> list[dict[str, str]]:
        """The answers in the form that `results.json` stores."""
        return [
            {"question": QUESTIONS[key], "status": status, "answer": text} | ({"advice": advice} if advice else {})
            for key, (status, text, advice) in self.answers.items()
        ]

    @property
    def concerns_first(self) -> list[tuple[Question, dict[str, str]]]:
        return sorted(
            zip(self.answers, self.rows, strict=True),
            key=lambda each: (CONCERN, NOT_CHECKED, HOLDS).index(each[1]["status"]),
        )

    @property
    def concerns(self) -> dict[Question, str]:
        return {key: answer.text for key, answer in self.answers.items() if answer.status == CONCERN}

    @property
    def lines(self) -> list[str]:
        return [line_of(row) for row in self.rows]


def line_of(row: Mapping[str, str]) -> str:
    return f"{row['question']} {row['status'].capitalize()}: {row['answer']} {row.get('advice', '')}".strip()


def concern(sentences: Iterable[str], advice: str = "") -> Answer | None:
    """Join these sentences into an answer with the status "concern". Return None if there are none."""
    text = " ".join(dict.fromkeys(filter(None, sentences)))
    return Answer(CONCERN, text, advice) if text else None

"""The checklist of a report, and the folded section that stands behind each of its questions."""

from collections.abc import Callable

from receval_nb.common.cautions import Question
from receval_nb.report.checklist.evidence import on_data, on_leaks, on_size
from receval_nb.report.checklist.fairness import on_rivals, on_training, on_tuning
from receval_nb.report.checklist.wording import cautions_on
from receval_nb.report.checklist_answers import QUESTIONS, Answer, Checklist
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text

_ANSWERED_BY: dict[Question, Callable[[Request], Answer]] = {
    "rivals": on_rivals,
    "tuning": on_tuning,
    "training": on_training,
    "size": on_size,
    "leaks": on_leaks,
    "data": on_data,
}


def checklist_of(request: Request) -> Checklist:
    answers = {}
    for question, answered_by in _ANSWERED_BY.items():
        answer = answered_by(request)
        advice = [caution.advice for caution in cautions_on(request, question) if caution.fact in answer.text]
        answers[question] = answer._replace(advice=" ".join(dict.fromkeys(filter(None, advice))))
    return Checklist(answers)


def question_sections(request: Request, checklist: Checklist) -> list[Section]:
    """Each has its answer, and the cautions that the answer has not spelt out. The evidence is nested under it."""
    sections = []
    for question, answer in checklist.answers.items():
        unsaid = [caution for caution in cautions_on(request, question) if caution.fact not in answer.text]
        blocks: list[Block] = [answer.text, Text("list", unsaid)]
        sections.append(Section(f"question_{question}", QUESTIONS[question], blocks, answer=answer.status))
    return sections

"""The checklist of a report, and the folded section that stands behind each of its questions."""

from collections.abc import Callable

from receval_nb.common.cautions import Question
from receval_nb.report.checklist.evidence import on_data, on_leaks, on_size
from receval_nb.report.checklist.fairness import on_rivals, on_training, on_tuning
from receval_nb.report.checklist_answers import QUESTIONS, Answer, Checklist
from receval_nb.report.request import Request
from receval_nb.report.section import Section, Text

_ANSWERED_BY: dict[Question, Callable[[Request], Answer]] = {
    "rivals": on_rivals,
    "tuning": on_tuning,
    "training": on_training,
    "size": on_size,
    "leaks": on_leaks,
    "data": on_data,
}


def checklist_of(request: Request) -> Checklist:
    return Checklist({question: _answer(request, question) for question in _ANSWERED_BY})


def question_section(question: Question, request: Request) -> Section:
    """Return a question's section: its answer, and any further cautions. The evidence is nested under it."""
    answer = _answer(request, question)
    further = [caution for caution in request.cautions_on(question) if caution.fact not in answer.text]
    return Section(
        f"question_{question}", QUESTIONS[question], [answer.text, Text("list", further)], answer=answer.status
    )


def _answer(request: Request, question: Question) -> Answer:
    answer = _ANSWERED_BY[question](request)
    advice = [
        answer.advice,
        *(caution.advice for caution in request.cautions_on(question) if caution.fact in answer.text),
    ]
    return answer._replace(advice=" ".join(dict.fromkeys(filter(None, advice))))

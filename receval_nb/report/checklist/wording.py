"""What the questions' functions share: the cautions that bear on each, and how a difference is written."""

from functools import partial

import pandas as pd

from receval_nb.common.cautions import Caution, Question
from receval_nb.report.labels import name_of
from receval_nb.report.request import Request
from receval_nb.report.tables import decimals, number
from receval_nb.results import cautions


def cautions_on(request: Request, question: Question) -> list[Caution]:
    """Return the cautions of the data and of the runs that bear on a question."""
    found = cautions.warnings(request.results, partial(name_of, request.results))
    return [caution for caution in found if caution.question == question]


def in_primary(request: Request, value: float, *, signed: bool = False) -> str:
    """Write a value of the primary metric, with the decimals of the deciding comparison."""
    lead = request.lead
    return number(value, 4 if lead is None else decimals(pd.DataFrame([lead])), signed=signed)

"""The judged model's lead over each rival, with intervals that agree with the verdicts."""

import math

import pandas as pd

from receval_nb import stats
from receval_nb.common.errors import require_choice
from receval_nb.results import claims
from receval_nb.results.comparisons import Margin, in_order_of_score, pair_of
from receval_nb.results.grid import Grid
from receval_nb.results.outcomes import Outcomes
from receval_nb.stats.verdicts import ALPHA

_COLUMNS = ["model", "rival", "metric", "difference", "low", "high", "level", "p", "verdict"]


def leads(results: Outcomes, focus: str, reference: str, margin: Margin) -> pd.DataFrame:
    """Return the leads of a model or of a grid's column; without a focus, those of the best model."""
    focus = focus or in_order_of_score(results)[0]
    require_choice("focus", focus, [*results.models, *results.grid_columns])
    is_column = focus in results.grid_columns and bool(reference or focus not in results.models)
    if is_column:
        grid = Grid.of(results)
        tests = grid.mean_leads(focus, reference or grid.usual_reference(focus), margin)
        tests = tests.rename(columns={"column": "rival"}).assign(model=focus)
    else:
        tests = claims.against_rivals(results, focus, results.primary, margin)
    return at_level_of_verdicts(results, tests.assign(p=tests["p_adjusted"]), are_columns=is_column)[_COLUMNS]


def at_level_of_verdicts(results: Outcomes, tests: pd.DataFrame, *, are_columns: bool) -> pd.DataFrame:
    """Widen each interval as far as its p was corrected, so that it excludes zero just where that p is significant."""
    intervals = []
    for row in tests.itertuples():
        if row.verdict == "undefined":
            intervals.append([math.nan] * 3)
            continue
        if are_columns:
            pair = Grid.of(results).pair_of_columns(results, row.model, row.rival, row.metric, None)
        else:
            pair = pair_of(results, row.model, row.rival, row.metric, None)
        test = stats.compare(pair.values, pair.base, paired=pair.paired)
        if test.spread is None or not row.p > test.p > 0:
            intervals.append([test.low, test.high, 1 - ALPHA])
        else:
            alpha = ALPHA * test.p / row.p
            half_width = test.spread.half_width(alpha)
            intervals.append([test.difference - half_width, test.difference + half_width, 1 - alpha])
    return tests.assign(**pd.DataFrame(intervals, tests.index, ["low", "high", "level"], dtype=float))

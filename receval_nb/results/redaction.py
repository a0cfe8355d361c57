"""Results that are fit to send: without ids, and without what users' own text may give away."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.io.ids import TEXT
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import WITHHELD, Run
from receval_nb.results.tuning import Tuning

Given = TypeVar("Given", bound=Outcomes)
Rewrite = Callable[[str], str]


def without_ids(results: Given) -> Given:
    """Return the results with users and items called by their positions, and without titles or quoted ids."""
    # One numbering serves all conditions, so that a user is still one unit over several periods.
    others = [each.user_ids for check in results.checks.values() for each in check.results.values()]
    everyone = results.user_ids.append(others).unique()

    def numbered(own: Any) -> Any:
        features = own.traits
        if features:
            items = _positions(range(len(features.popularity)))
            features = replace(features, popularity=features.popularity.set_axis(items), titles=None, all_ids=())
        return own.copy_with(user_ids=_positions(everyone.get_indexer(own.user_ids)), traits=features)

    return rewritten(results, results.id_mask, lambda _: WITHHELD).with_each(numbered)


def rewritten(results: Given, text: Rewrite, message: Rewrite) -> Given:
    """Return the results with what users and their models wrote passed through `text`, and errors through `message`."""

    def rewrite(own: Any) -> Any:
        failures = [replace(failure, reason=_reason(failure.reason, failure.kind, message)) for failure in own.failures]
        runs = [_run(run, text, message) for run in own.runs]
        return own.copy_with(runs=runs, failures=failures, tuning=own.tuning and _tuning(own.tuning, text, message))

    return results.with_each(rewrite)


def _reason(reason: str, kind: str, message: Rewrite) -> str:
    return f"{kind or 'An error'} was raised; {WITHHELD}" if message(reason) == WITHHELD else message(reason)


def _run(run: Run, text: Rewrite, message: Rewrite) -> Run:
    """The kit's own cautions, which bear on a question, and its own models' settings quote nothing."""
    warnings = [each if Caution.of(each).question or text(each) == each else text(each) for each in run.warnings]
    tried = [trial._replace(error=trial.error and message(trial.error)) for trial in run.tried]
    run = replace(run, warnings=tuple(warnings), tried=tuple(tried))
    if run.is_built_in:
        return run
    return replace(run, settings=_values(run.settings, text), description=text(run.description))


def _tuning(tuning: Tuning, text: Rewrite, message: Rewrite) -> Tuning:
    stored = tuning.record
    for row in stored["rows"]:
        row.update(options=_values(row["options"], text), error=row["error"] and message(row["error"]))
    return Tuning.from_record(stored | {key: _values(stored[key], text) for key in ("searched", "chosen")})


def _values(value: Any, text: Rewrite) -> Any:
    if isinstance(value, Mapping):
        return {key: _values(each, text) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_values(each, text) for each in value]
    return text(value) if isinstance(value, str) else value


def _positions(numbers: Any) -> pd.Index:
    return "#" + pd.Index(numbers).astype(TEXT)

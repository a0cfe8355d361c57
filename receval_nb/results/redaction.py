"""Removing ids, paths and error messages from results, before a report is sent to others."""

from collections.abc import Callable, Collection, Mapping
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
    """Return the results with users and items called by their positions, and without titles, times or errors' messages.

    The settings and warnings of a user's own model are kept. If they quote a user's id, an error is raised.
    """
    conditions = [each for check in results.checks.values() for each in check.results.values()]
    for each in (results, *conditions):
        results.private_ids.require_absent(_user_written_texts(each))
    # One numbering serves all conditions, so that a user is still one unit over several periods.
    all_users = results.user_ids.append([each.user_ids for each in conditions]).unique()

    def numbered(own: Any) -> Any:
        features = own.traits
        if features:
            items = _positions(range(len(features.popularity)))
            if (events := features.events) is not None:
                known = features.popularity.index.append(pd.Index(events["item"])).unique()  # a miss is in no catalogue
                events = events.assign(item=_positions(known.get_indexer(events["item"])))
                features = replace(features, events=events.drop(columns="time", errors="ignore"))
            features = replace(features, popularity=features.popularity.set_axis(items), titles=None, all_user_ids=None)
        return own.copy_with(user_ids=_positions(all_users.get_indexer(own.user_ids)), traits=features)

    return rewritten(results, lambda text: text, lambda _: WITHHELD).with_each(numbered)


def with_columns(results: Given, names: Collection[str]) -> Given:
    """Return the results with only these columns of events and users."""
    return results.with_each(lambda own: own.copy_with(traits=own.traits and own.traits.with_columns(names)))


def _user_written_texts(results: Outcomes) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for model in results.models:
        runs = results.of(model)
        warnings = [each for run in runs for each in run.warnings if not Caution.of(each).question]
        content[f"a warning of the model {model!r}"] = warnings
        if not runs[0].is_built_in:
            searched = results.tuning.spaces.get(model, {}) if results.tuning else {}
            content[f"the settings of the model {model!r}"] = [*runs[0].settings.values(), *searched.values()]
    return content


def rewritten(results: Given, text: Rewrite, message: Rewrite) -> Given:
    """Return the results with what users and their models wrote passed through `text`, and errors through `message`."""

    def rewrite(own: Any) -> Any:
        failures = [replace(failure, reason=_reason(failure.reason, failure.kind, message)) for failure in own.failures]
        runs = [_rewritten_run(run, text, message) for run in own.runs]
        return own.copy_with(
            runs=runs, failures=failures, tuning=own.tuning and _rewritten_tuning(own.tuning, text, message)
        )

    return results.with_each(rewrite)


def _reason(reason: str, kind: str, message: Rewrite) -> str:
    return f"{kind or 'An error'} was raised; {WITHHELD}" if message(reason) == WITHHELD else message(reason)


def _rewritten_run(run: Run, text: Rewrite, message: Rewrite) -> Run:
    """Rewrite a run's texts. The kit's own cautions and built-in models' settings quote nothing, so they are kept."""
    warnings = [each if Caution.of(each).question or text(each) == each else text(each) for each in run.warnings]
    tried = [trial._replace(error=trial.error and message(trial.error)) for trial in run.tried]
    run = replace(run, warnings=tuple(warnings), tried=tuple(tried))
    if run.is_built_in:
        return run
    return replace(run, settings=_rewritten_value(run.settings, text), description=text(run.description))


def _rewritten_tuning(tuning: Tuning, text: Rewrite, message: Rewrite) -> Tuning:
    stored = tuning.record
    for row in stored["rows"]:
        row.update(options=_rewritten_value(row["options"], text), error=row["error"] and message(row["error"]))
    return Tuning.from_record(stored | {key: _rewritten_value(stored[key], text) for key in ("searched", "chosen")})


def _rewritten_value(value: Any, text: Rewrite) -> Any:
    if isinstance(value, Mapping):
        return {key: _rewritten_value(each, text) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rewritten_value(each, text) for each in value]
    return text(value) if isinstance(value, str) else value


def _positions(numbers: Any) -> pd.Index:
    return "#" + pd.Index(numbers).astype(TEXT)

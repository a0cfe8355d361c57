"""Adding today's runs to yesterday's."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from receval_nb.common.errors import InputError
from receval_nb.results.run import Failure, Run


def joined(first: Sequence[Run], second: Sequence[Run]) -> list[Run]:
    """Runs of one name must be of one model. A run that both hold counts once."""
    runs = list(first)
    for run in second:
        siblings = [other for other in first if other.model == run.model]
        twins = [other for other in siblings if other.seed == run.seed or other.deterministic]
        if not all(_same_model(run, other) for other in siblings) or not all(
            _same_outcome(run, twin) for twin in twins
        ):
            raise InputError(
                f"Both results have a model called {run.model}, but its settings, code or scores differ. "
                "Give it another name in one."
            )
        if not twins:
            runs.append(run)
    return runs


def unresolved(failures: Sequence[Failure], runs: Sequence[Run]) -> list[Failure]:
    """The failures that no run has made good."""
    done = {(run.model, seed) for run in runs for seed in (run.seed, None)}
    return [each for each in dict.fromkeys(failures) if each.condition or (each.model, each.seed) not in done]


def _same_model(first: Run, second: Run) -> bool:
    """Format 1 kept only a description."""
    if "settings" in first.provenance and "settings" in second.provenance:
        return all(first.provenance[part] == second.provenance[part] for part in ("code", "settings"))
    return first.description == second.description


def _same_outcome(first: Run, second: Run) -> bool:
    return all(map(np.array_equal, astuple(first.outcome), astuple(second.outcome)))

"""What a notebook's last run was made from, so that later cells can refuse a result that is out of date."""

from collections.abc import Mapping, Sequence
from typing import Any

from receval_nb.common.errors import InputError
from receval_nb.common.words import listing
from receval_nb.results import Results
from receval_nb.store.identity import identify

_REMEDY = "Run the cell under Run again; the fits that are stored are not repeated."


class LastRun:
    def __init__(self) -> None:
        self._has_begun = False
        self._results: Results | None = None
        self._parameters: dict[str, Any] = {}
        #: The hashes of the user's models: as they were last listed for an experiment, and as they ran.
        self._listed_models: Any = _hashes(())
        self._models: Any = None

    def note_models(self, own: Sequence[Any]) -> None:
        self._listed_models = _hashes(own)

    def begin(self) -> None:
        self._has_begun, self._results = True, None

    def finish(self, results: Results, parameters: Mapping[str, Any]) -> None:
        self._results, self._models = results, self._listed_models
        self._parameters = {name: _hashes([value]) for name, value in parameters.items()}

    def require_current(self, parameters: Mapping[str, Any]) -> None:
        """Refuse if a run began and did not finish, or if it had other parameters."""
        if not self._has_begun:
            return
        if self._results is None:
            raise InputError(f"The last run did not finish, so there is nothing to show or save. {_REMEDY}")
        now = {name: _hashes([value]) for name, value in parameters.items()}
        if changed := [name for name in now | self._parameters if now.get(name) != self._parameters.get(name)]:
            raise InputError(f"The results are from before you changed {listing(changed)}. {_REMEDY}")

    def current_results(self, parameters: Mapping[str, Any], own: Sequence[Any]) -> Results:
        self.require_current(parameters)
        if self._results is None:
            raise InputError("Nothing has run yet. Run the cell under Run first.")
        if _hashes(own) != self._models:
            raise InputError(f"The results are from before you changed your model. {_REMEDY}")
        return self._results


def _hashes(objects: Sequence[Any]) -> Any:
    """Return the hashes of their code and of their settings."""
    return [repr(each) if isinstance(each, str | int | float | None) else identify(each)[:2] for each in objects]

"""What a notebook's last run was made from, so that later cells can refuse a result that is out of date."""

from collections.abc import Callable, Mapping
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
        #: The function that makes the user's models, and its hash when the run finished.
        self._my_models: Callable[[], Any] | None = None
        self._models: Any = None

    def begin(self, my_models: Callable[[], Any]) -> None:
        self._my_models = my_models
        self.forget()

    def forget(self) -> None:
        self._has_begun, self._results = True, None

    def finish(self, results: Results, parameters: Mapping[str, Any]) -> None:
        self._results, self._models = results, _hash(self._my_models)
        self._parameters = {name: _hash(value) for name, value in parameters.items()}

    def require_current(self, parameters: Mapping[str, Any]) -> None:
        """Refuse if a run began and did not finish, or if it had other parameters."""
        if not self._has_begun:
            return
        if self._results is None:
            raise InputError(f"The last run did not finish, so there is nothing to show or save. {_REMEDY}")
        now = {name: _hash(value) for name, value in parameters.items()}
        if changed := [name for name in now | self._parameters if now.get(name) != self._parameters.get(name)]:
            raise InputError(f"The results are from before you changed {listing(changed)}. {_REMEDY}")

    def current_results(self, parameters: Mapping[str, Any], my_models: Callable[[], Any]) -> Results:
        self.require_current(parameters)
        if self._results is None:
            raise InputError("Nothing has run yet. Run the cell under Run first.")
        if _hash(my_models) != self._models:
            raise InputError(f"The results are from before you changed your model. {_REMEDY}")
        return self._results


def _hash(value: Any) -> Any:
    """Return what tells a value from another: for an object or a function, the hashes of its code and settings."""
    return repr(value) if isinstance(value, str | int | float | None) else identify(value)[:2]

"""`rv.RecBole`: one of RecBole's models, trained by RecBole in an environment of its own."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.cards import card_turn
from receval_nb.common.errors import InputError
from receval_nb.common.references import reference
from receval_nb.io.files import PathLike, file_hash, study_folder
from receval_nb.models.outside.command import Command
from receval_nb.models.outside.file_states import executable, file_states, package_states
from receval_nb.models.outside.workspace import Files
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import ModelInfo

FILES = Path(__file__).with_name("recbole_files")
_CANNOT_WORK = {
    "S3Rec": "it trains in stages, and RecBole runs only one",
    "RaCT": "it trains in stages, and RecBole runs only one",
    "DIEN": "it reads sampled histories, which RecBole makes only from a log that it splits itself",
    "KSR": "it needs the vectors of a knowledge graph",
    "GRU4RecKG": "it needs the vectors of a knowledge graph",
    "Random": "it answers each query differently each time",
}


class RecBole(Command):
    """A sequential or general model of RecBole's, trained by RecBole's own trainer on the experiment's split.

    Parameters
    ----------
    model : str
        Its name in RecBole, such as "SRGNN".
    python : path
        An interpreter that has RecBole. `make recbole` builds the default one.
    name, timeout, depends
        As for `rv.Command`. It is served from the cache without `depends`.
    **options
        RecBole's own, such as `epochs=20`.
    """

    reads_friends = False

    def __init__(
        self,
        model: str,
        *,
        python: PathLike = "envs/recbole/bin/python",
        name: str = "",
        timeout: float | None = None,
        depends: Iterable[PathLike] | PathLike = (),
        **options: Any,
    ) -> None:
        for known, why in _CANNOT_WORK.items():
            if str(model).lower() == known.lower():
                raise InputError(
                    f"RecBole's {known} cannot run here, since {why}. Wrap a script of your own in rv.Command."
                )
        info = ModelInfo(
            f"{name or model} (RecBole)",
            reference("zhao2021"),
            f"It is RecBole's implementation of {model}, trained by RecBole's own trainer.",
        )
        self._python = str(python)
        start = ["{python}", "{bridge}"]
        super().__init__(
            [*start, "train", "{card}", "{split}", "{seed}", "{model}", "{first_fit}", model, "{options}"],
            [*start, "predict", "{card}", "{model}", "{queries}", "{out}"],
            name=name or model,
            model_info=info,
            timeout=timeout,
            depends=depends,
        )
        self.options = options

    @property
    def states_inputs(self) -> bool:
        return True

    def needs_known(self, trained: Files) -> bool:
        """The script leaves this file beside a general model, which reads no history."""
        return "needs_known_user" in trained

    def cache_key(self) -> object:
        """Return the model and its options, the bridge script, RecBole's source, and the other Python packages."""
        packages = package_states(executable(self._python, study_folder()), source_of="recbole")
        return self._steps, self.options, file_hash(FILES / "bridge.py"), packages, file_states(self._depends)

    def _arguments(self, step: str, ours: Mapping[str, Any]) -> list[str]:
        """The script's path and the card are those of the machine that does the work."""
        here = {"python": self._python, "bridge": FILES / "bridge.py", "card": card_turn()}
        return super()._arguments(step, {**ours, **here, "options": json.dumps(self.options)})

    def _require_ready(self, fold: Fold) -> None:
        if fold.train.task != "ranking":
            raise InputError(f"{self.label} ranks items. Use it with rv.NextItem.")
        if not executable(self._python, study_folder()):
            raise InputError(
                f"{self.label} needs a Python that has RecBole, and there is none at {self._python}. Build one "
                "as docs/other-code.md shows, or give its path as python."
            )
        self._require_depends()

    def _require_placeholders(self) -> None:
        """Check nothing: the options go to RecBole together, and need no placeholders."""

"""`rv.RecBole`: one of RecBole's models, trained by RecBole in an environment of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError
from receval_nb.common.references import reference
from receval_nb.io.files import PathLike, study_folder
from receval_nb.models.outside.command import Command
from receval_nb.models.outside.file_states import executable
from receval_nb.protocols.interface import ModelInfo
from receval_nb.protocols.split import Split
from receval_nb.results.run import Run

FILES = Path(__file__).with_name("recbole_files")


class RecBole(Command):
    """A sequential or general model of RecBole's, trained by RecBole's own trainer on the experiment's split.

    model
        Its name in RecBole, such as "SRGNN".
    python
        An interpreter that has RecBole. `make recbole` builds the default one.
    options
        RecBole's own, such as `epochs=20`. `name`, `timeout` and `depends` are as for `rv.Command`.
    """

    def __init__(
        self,
        model: str,
        *,
        python: PathLike = "envs/recbole/bin/python",
        name: str = "",
        timeout: float | None = None,
        depends: Any = (),
        **options: Any,
    ) -> None:
        info = ModelInfo(
            f"{name or model} (RecBole)",
            reference("zhao2021"),
            f"It is RecBole's implementation of {model}, trained by RecBole's own trainer.",
        )
        arguments = [python, FILES / "train_and_predict.py", "{split}", "{seed}", "{out}", model]
        super().__init__(arguments, name=name or model, model_info=info, timeout=timeout, depends=depends)
        self.options = options

    def run(self, split: Split, seed: int, logs: Path | None) -> Run:
        if split.train.task != "ranking":
            raise InputError(f"{self.label} ranks items. Use it with rv.NextItem.")
        if not executable(self._arguments[0], study_folder()):
            raise InputError(
                f"{self.label} needs a Python that has RecBole, and there is none at {self._arguments[0]}. Build one "
                "as docs/other-code.md shows, or give its path as python."
            )
        return super().run(split, seed, logs)

    def _filled(self, ours: Mapping[str, Any]) -> list[str]:
        return [*super()._filled(ours), json.dumps(self.options)]

    def _require_placeholders(self) -> None:
        """Its options go to RecBole together, and fill none."""

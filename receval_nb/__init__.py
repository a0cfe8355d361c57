"""receval's helper package: `import receval_nb as rv`.

Loading, splitting and metrics are imported at once. The names around them load on first use.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from receval_nb import metrics, stats
from receval_nb.common.errors import DataWarning, InputError
from receval_nb.datasets.catalog import load
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.datasets.simulation import simulate
from receval_nb.datasets.standins import write_standin
from receval_nb.io.table_spec import columns
from receval_nb.metrics.table_check import check_table
from receval_nb.predictions.score import score
from receval_nb.protocols.click import Click
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Model, ModelInfo
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.results import Results
from receval_nb.results.run import Run

if TYPE_CHECKING:  # for editors and type checkers
    from receval_nb import plot, report
    from receval_nb.experiment.experiment import Experiment
    from receval_nb.experiment.model_check import check_model
    from receval_nb.models.lookup import model
    from receval_nb.models.outside.command import Command
    from receval_nb.models.outside.fixed_predictions import Predictions
    from receval_nb.models.outside.recbole import RecBole
    from receval_nb.notebook.start import start
    from receval_nb.report import Report, across, verify
    from receval_nb.store.history import history

_ON_FIRST_USE = {
    "Experiment": "experiment.experiment",
    "check_model": "experiment.model_check",
    "model": "models.lookup",
    "Command": "models.outside.command",
    "Predictions": "models.outside.fixed_predictions",
    "RecBole": "models.outside.recbole",
    "history": "store.history",
    "start": "notebook.start",
    "Report": "report",
    "verify": "report",
    "across": "report",
}

__all__ = [
    "Click",
    "Command",
    "DataWarning",
    "Dataset",
    "Experiment",
    "InputError",
    "Model",
    "ModelInfo",
    "NextItem",
    "Predictions",
    "Queries",
    "RecBole",
    "Report",
    "Results",
    "Run",
    "Split",
    "Train",
    "across",
    "check_model",
    "check_table",
    "columns",
    "history",
    "load",
    "metrics",
    "model",
    "plot",
    "read_log",
    "report",
    "score",
    "simulate",
    "start",
    "stats",
    "verify",
    "write_standin",
]


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(f"receval_nb.{_ON_FIRST_USE[name]}"), name)
    if name == "nn" and importlib.util.find_spec("torch") is None:
        raise InputError('rv.nn needs torch. In the project\'s folder, run: pip install ".[neural]"')
    if name in ("nn", "plot", "report"):
        return importlib.import_module(f"receval_nb.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""receval's helper package: `import receval_nb as rv`."""

import importlib.util
from typing import Any

from receval_nb import metrics, report, stats
from receval_nb.common.errors import DataWarning, InputError
from receval_nb.datasets.catalog import load
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.datasets.simulation import simulate
from receval_nb.datasets.standins import write_standin
from receval_nb.experiment.check import check_model
from receval_nb.experiment.experiment import Experiment
from receval_nb.experiment.wrappers import evaluate, fit, placebos, robustness, tune
from receval_nb.io.described import columns
from receval_nb.notebook.start import start
from receval_nb.predictions.score import score
from receval_nb.protocols.click import Click
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Model
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.report import Report, verify
from receval_nb.report.across.paper import across
from receval_nb.results import Results
from receval_nb.results.run import Run

__all__ = [
    "Click",
    "DataWarning",
    "Dataset",
    "Experiment",
    "InputError",
    "Model",
    "NextItem",
    "Queries",
    "Report",
    "Results",
    "Run",
    "Split",
    "Train",
    "across",
    "check_model",
    "columns",
    "evaluate",
    "fit",
    "load",
    "metrics",
    "placebos",
    "read_log",
    "report",
    "robustness",
    "score",
    "simulate",
    "start",
    "stats",
    "tune",
    "verify",
    "write_standin",
]


def __getattr__(name: str) -> Any:
    """`rv.nn` is loaded on first use, since it needs torch."""
    if name != "nn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if importlib.util.find_spec("torch") is None:
        raise InputError('rv.nn needs torch. In the project\'s folder, run: pip install ".[neural]"')
    return importlib.import_module("receval_nb.nn")

"""The ways to `Results`: run models, vary their protocol or inputs, tune them, or score outside predictions."""

from receval_nb.evaluation.controls import placebos, robustness
from receval_nb.evaluation.models import check_model, evaluate, fit
from receval_nb.evaluation.outside import score
from receval_nb.evaluation.tuning import tune

__all__ = ["check_model", "evaluate", "fit", "placebos", "robustness", "score", "tune"]

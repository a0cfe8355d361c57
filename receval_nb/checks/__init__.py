"""The checks of an experiment. Each file has one check, which plans its runs and summarises their results."""

from receval_nb.checks.check import Check
from receval_nb.checks.convergence import Convergence
from receval_nb.checks.periods import Periods
from receval_nb.checks.placebos import Placebos
from receval_nb.checks.robustness import Robustness

#: All checks, in the order in which they run. `rv.Experiment` and the notebooks take the keywords of each one's `plan`.
CHECKS: list[type[Check]] = [Robustness, Placebos, Convergence, Periods]

__all__ = ["CHECKS", "Convergence", "Periods", "Placebos", "Robustness"]

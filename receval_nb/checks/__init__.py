"""The checks of an experiment. Each file plans one check's runs, and summarises their results."""

from receval_nb.checks import convergence, periods, placebos, robustness
from receval_nb.checks.convergence import Convergence
from receval_nb.checks.periods import Periods
from receval_nb.checks.placebos import Placebos
from receval_nb.checks.robustness import Robustness

__all__ = ["Convergence", "Periods", "Placebos", "Robustness", "convergence", "periods", "placebos", "robustness"]

"""`Results`, and the analyses that it offers. Each is a pure function of the stored outcomes."""

from receval_nb.results.comparisons import REPEATS_ONLY, Margin
from receval_nb.results.query_features import QueryFeatures
from receval_nb.results.results import Results
from receval_nb.results.tuning import Tuning

__all__ = ["REPEATS_ONLY", "Margin", "QueryFeatures", "Results", "Tuning"]

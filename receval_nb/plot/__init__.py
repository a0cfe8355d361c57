"""`rv.plot`: pictures of the data, the split and the results. Each draws a frame that you can get too."""

from receval_nb.plot.comparisons import agreement, differences, grid, scores
from receval_nb.plot.curves import by, cutoffs, over_time, training
from receval_nb.plot.data import overview
from receval_nb.plot.split import funnel, timeline

__all__ = [
    "agreement",
    "by",
    "cutoffs",
    "differences",
    "funnel",
    "grid",
    "over_time",
    "overview",
    "scores",
    "timeline",
    "training",
]

"""The section of curves: metrics against the cut-off for ranking; ROC and calibration for clicks."""

from functools import partial

from receval_nb import plot
from receval_nb.metrics.definitions import label
from receval_nb.plot.curves import MOST_NAMED, calibration
from receval_nb.report.request import Request
from receval_nb.report.section import Figure, Section
from receval_nb.results import curves


def curves_section(request: Request) -> Section:
    results = request.results
    pale = " Pale lines are the models that are not named." if len(results.models) > MOST_NAMED else ""
    if results.study.measures.task == "ranking":
        caption = "{} against k, with 95% bands. Where lines cross, the order of models depends on the cut-off."
        figures = [
            Figure.drawn(
                f"{family}_by_cutoff", partial(plot.cutoffs, results, family), caption.format(label(family)) + pale
            )
            for family in ("recall", "ndcg")
        ]
        return Section("curves", "Scores by cut-off", figures)
    caption = "ROC curves of each model's first seed. The dotted diagonal is chance; higher is better."
    figures = [Figure.drawn("roc", partial(plot.cutoffs, results), caption + pale)]
    if len(curves.calibration(results)):
        caption = (
            "Calibration of each model's first seed, in tenths of the rows by score. Below the dotted line, a "
            "model's probabilities are too high."
        )
        figures.append(Figure.drawn("calibration", partial(calibration, results), caption))
    return Section("curves", "ROC and calibration", figures)

"""The section of curves: metrics against the cut-off for ranking; ROC and calibration for clicks."""

import numpy as np
import pandas as pd

from receval_nb.metrics.click_metrics import are_probabilities
from receval_nb.metrics.definitions import label
from receval_nb.report.labels import metric_name, name_of
from receval_nb.report.plotting import GREY, SMALL, canvas, look, name_lines, on_log_scale
from receval_nb.report.request import Request
from receval_nb.report.section import Figure, Section
from receval_nb.results import Results
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.run import Clicks

_CUTOFFS = (1, 2, 3, 5, 10, 20, 30, 50)
_BINS = 10
_MOST_LINES = 6


def curves_section(request: Request) -> Section:
    results = request.results
    ordered = in_order_of_score(results)
    wanted = {request.baseline, request.focus, *ordered[:_MOST_LINES]}
    shown = [model for model in ordered if model in wanted]
    said = []
    if len(shown) < len(results.models):
        said.append(
            f"These are {len(shown)} of the {len(results.models)} models: the best, the baseline and any focus."
        )
    if results.study.measures.task == "ranking":
        lines = [_against_k(results, shown, family) for family in ("recall", "ndcg")]
        return Section("curves", "Scores by cut-off", [*said, *lines])
    first = {model: outcome for model in shown if isinstance(outcome := results.of(model)[0].outcome, Clicks)}
    figures = [_roc(results, first)]
    if any(are_probabilities(outcome.scores) for outcome in first.values()):
        figures.append(_calibration(results, first))
    return Section("curves", "ROC and calibration", [*said, *figures])


def _against_k(results: Results, shown: list[str], family: str) -> Figure:
    ks = sorted(k for k in {*_CUTOFFS, *results.study.measures.cutoffs} if k <= (results.depth or k))
    scores = results.only(shown).summary([f"{family}@{k}" for k in ks])
    with canvas(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        on_log_scale(axes, "x")
        lines = []
        for model in shown:
            rows = scores[scores["model"] == model]
            own = look(results, model)
            axes.fill_between(ks, rows["low"], rows["high"], color=own["color"], alpha=0.13, linewidth=0)
            lines += axes.plot(ks, rows["value"], markersize=3.5, linewidth=1.3, **own)
        axes.set(
            xlabel="Cut-off k",
            ylabel=metric_name(results, f"{family}@k"),
            ylim=(0, None),
        )
        ticks = [k for k in ks if k not in (3, 30)]
        axes.set_xticks(ticks, map(str, ticks))
        name_lines(figure, lines, [name_of(results, model) for model in shown])
    caption = (
        f"{label(family)} against k, with 95% bands. Where lines cross, the order of models depends on the cut-off."
    )
    return Figure(f"{family}_by_cutoff", figure, caption, small=True)


def _roc(results: Results, outcomes: dict[str, Clicks]) -> Figure:
    from sklearn.metrics import roc_curve  # slow to import

    with canvas(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = []
        for model, outcome in outcomes.items():
            false, true, _ = roc_curve(outcome.labels, outcome.scores)
            shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, 400)).clip(max=len(false) - 1))
            lines += axes.plot(
                false[shown], true[shown], markevery=0.2, markersize=3.5, linewidth=1.3, **look(results, model)
            )
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1))
        name_lines(figure, lines, [name_of(results, model) for model in outcomes])
    return Figure(
        "roc",
        figure,
        "ROC curves of each model's first seed. The dotted diagonal is chance; higher is better.",
        small=True,
    )


def _calibration(results: Results, outcomes: dict[str, Clicks]) -> Figure:
    with canvas(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines, names = [], []
        for model, outcome in outcomes.items():
            if are_probabilities(outcome.scores):
                scores = outcome.scores.astype(np.float64)
                bins = np.searchsorted(np.quantile(scores, np.arange(1, _BINS) / _BINS), scores)
                means = pd.DataFrame({"score": scores, "label": outcome.labels}).groupby(bins).mean()
                lines += axes.plot(means["score"], means["label"], markersize=4, linewidth=1.3, **look(results, model))
                names.append(name_of(results, model))
        top = min(1.05 * max(axes.dataLim.xmax, axes.dataLim.ymax), 1.02)
        axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="Predicted probability", ylabel="Share of rows clicked", xlim=(0, top), ylim=(0, top))
        name_lines(figure, lines, names)
    caption = (
        "Calibration of each model's first seed, in tenths of the rows by score. Below the dotted line, a "
        "model promises too much."
    )
    return Figure("calibration", figure, caption, small=True)

"""What only CAPE's evaluation needs: its published scores, and the positions in one history."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import count
from receval_nb.plot.style import GREY, column_look, name_lines, report_figure
from receval_nb.protocols.fold import Fold
from receval_nb.report.request import Request
from receval_nb.report.section import Figure, Section
from receval_nb.report.sections.published import published_section
from receval_nb.results import Results
from receval_nb.results.labels import ENCODINGS

#: The difference from the paper that holds on both its click benchmarks.
DEPARTURES = (
    "The benchmark has no validation file, and the published configurations stop training on the test file. "
    "Here validation comes out of the training data, so expect slightly lower scores.",
)

#: In the order of `ENCODINGS`.
_PUBLISHED_AUC = {
    "amazon_electronics": {
        "din": (0.8860, 0.8867, 0.8872, 0.8867, 0.8882),
        "dien": (0.8868, 0.8879, 0.8895, 0.8887, 0.8897),
        "bst": (0.8792, 0.8842, 0.8857, 0.8844, 0.8865),
        "dmin": (0.8870, 0.8853, 0.8868, 0.8877, 0.8881),
        "sasrec": (0.8797, 0.8825, 0.8847, 0.8838, 0.8853),
    },
    "kuaivideo": {
        "din": (0.7416, 0.7430, 0.7460, 0.7429, 0.7460),
        "dien": (0.7435, 0.7444, 0.7441, 0.7444, 0.7445),
        "bst": (0.7415, 0.7441, 0.7455, 0.7442, 0.7463),
        "dmin": (0.7438, 0.7453, 0.7450, 0.7440, 0.7461),
        "sasrec": (0.7441, 0.7440, 0.7451, 0.7413, 0.7455),
    },
}


def published(results: Results, dataset: str) -> Section | None:
    """Set the AUC of CAPE's paper beside that of the grid's cells that ran.

    Parameters
    ----------
    results
        The study's.
    dataset
        "amazon_electronics" or "kuaivideo".

    Returns
    -------
    Section
        For `Report.add`.
    """
    require_choice("The dataset", dataset, list(_PUBLISHED_AUC))
    auc = {
        f"{backbone} + {encoding}": score
        for backbone, scores in _PUBLISHED_AUC[dataset].items()
        for encoding, score in zip(ENCODINGS, scores, strict=True)
    }
    text = (
        "The published scores are from the table in CAPE's repository. Its configurations stop training on the "
        "test file, and its code runs only DIN with CAPE, so they are not directly comparable with ours."
    )
    return published_section(Request(results, published={"auc": auc}, published_text=text))


def positions(models: Mapping[str, Any], split: Fold, user: object = "") -> Section:
    """Draw the positions that trained DIN models give to one history.

    Parameters
    ----------
    models
        For each encoding's name, a trained DIN from `experiment.model`.
    split
        The experiment's.
    user
        The id of a test user. By default, the history is one of about a dozen items.

    Returns
    -------
    Section
        For `Report.add`.
    """
    train, queries = split.train, split.scored.queries
    if split.scored.labels is None or not all(hasattr(model, "positions") for model in models.values()):
        raise InputError(
            "Positions come from DIN on a click split. Pass experiment.model({'model': 'din', 'encoding': 'cape'})."
        )
    rows = np.flatnonzero(split.scored.labels & (queries.lengths > 0))
    if user not in ("", None):
        rows = rows[train.user_ids[queries.users[rows]] == str(user)]
    if not len(rows):
        raise InputError(
            f"User {str(user)!r} has no clicked test row with a history. Choose another, or leave it empty."
        )
    # Chosen by length alone, so that no one picks a flattering case.
    query = queries.take(rows[[np.abs(queries.lengths[rows] - 12).argmin()]])
    with report_figure((5.6, 2.8), simulated=split.data.simulated) as (figure, axes):
        lines = []
        longest = 0
        for name, model in models.items():
            found = model.positions(query)
            ages = np.arange(len(found), 0, -1)
            longest = max(longest, len(found))
            lines += axes.plot(ages, found["position"], linewidth=1.3, **column_look(name, list(models)))
        lines += axes.plot([1, longest], [1, longest], color=GREY, linestyle=":")
        alike = np.zeros(0, bool)
        if train.categories is not None:
            alike = train.categories[query.sequences[0][::-1][:longest]] == train.categories[query.items[0]]
        for age in np.flatnonzero(alike) + 1:
            axes.axvspan(age - 0.5, age + 0.5, color=GREY, alpha=0.15, linewidth=0)
        axes.set(
            xlabel="Items back from the target", ylabel="Position given", xlim=(longest + 0.5, 0.5), ylim=(0, None)
        )
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        name_lines(figure, lines, [*(ENCODINGS.get(name, name) for name in models), "plain count"])
    caption = (
        f"The positions that trained DIN models give to one test history of {count(longest, 'item')}. Each step is "
        "one item's gate: CoPE counts the items that score high against the target, and CAPE those that score low."
    )
    if alike.any():
        caption += " Shaded items share the target's category."
    return Section(
        "positions", "Positions in one history", [Figure("positions", figure, caption)], split.data.simulated
    )

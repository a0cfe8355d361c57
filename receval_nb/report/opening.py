"""Reports from what is already there: a saved folder, or the results on several datasets."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.experiment.experiment import Experiment
from receval_nb.io.files import PathLike, located
from receval_nb.report.contents import CONTENTS
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.report import Metrics, Report
from receval_nb.report.request import Request
from receval_nb.report.saved import results_file
from receval_nb.report.saved.folder import PAGE, reports_in, stored_results
from receval_nb.report.saved.kept import kept_parts
from receval_nb.report.section import Section
from receval_nb.results import Results


def across(
    studies: Any,
    *,
    focus: str = "",
    metrics: Metrics = None,
    spread: str = "sd",
    title: str = "",
    digits: int | None = None,
    order: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
) -> Report:
    """Make a paper's main table from the results on several datasets. Each is tested by itself.

    Parameters
    ----------
    studies
        A mapping from each dataset's name to its experiment, results, report or report's folder; or a list of these,
        in which a batch's folder stands for its reports.
    focus
        The model, or the column of a grid, to judge. By default, the one that the studies name, if they agree. Where
        a study did not name it, its p is corrected for having been chosen afterwards.
    metrics
        The main table's. By default, Recall and NDCG at the primary cut-off, or AUC and gAUC.
    spread
        What stands beside each mean: its "sd" over seeds, or its 95% "interval" over users and seeds.
    title
        The page's.
    digits, order, labels
        The number of decimals; the models that come first in the tables; and other names for models and datasets.

    Returns
    -------
    Report
        Its page has the conclusion, the main table and the tables on ablations, datasets and costs.
    """
    requests = _named_requests(studies)
    report = Report(
        next(iter(requests.values())).results, title=title or f"Results on {count(len(requests), 'dataset')}"
    )
    report._is_main_table = True
    report._own_content = {"the title": title, "the labels": list((labels or {}).values())}
    report._show_all(Studies.of(requests, focus, spread, digits, order, labels or {}).on_metrics(metrics))
    return report


def index_sections(folders: Sequence[Path]) -> list[Section]:
    """Return the sections that compare a batch's reports on its index, where each claim links to its page."""
    requests = [replace(_request_of(folder), link=f"{quote(folder.name)}/{PAGE}") for folder in folders]
    names = _first_unique(
        [each.results.study.origin.name for each in requests],
        [stored_results(folder)["title"] for folder in folders],
        [folder.name for folder in folders],
    )
    return across(dict(zip(names, requests, strict=True))).sections


def _first_unique(*candidates: list[str]) -> list[str]:
    """Give each study its name from the first list in which no other study has that name, or else from the last.

    >>> _first_unique(["Ciao", "Ciao", "Yelp"], ["a", "b", "c"])
    ['a', 'b', 'Yelp']
    """
    return [
        next((names[study] for names in candidates if names.count(names[study]) == 1), last)
        for study, last in enumerate(candidates[-1])
    ]


def reopen(folder: PathLike) -> Report:
    """Open a saved report, to change it or to save it elsewhere.

    Parameters
    ----------
    folder
        The report's folder, of any release.

    Returns
    -------
    Report
        It has today's test and wording. The figures on the data and your own sections are kept as they were.
    """
    request = results_file.stored_request(folder)
    report = Report(request.results, title=stored_results(located(folder))["title"])
    figures, sections = kept_parts(located(folder), CONTENTS)
    report._show(replace(request, data_figures=figures))
    for section in sections:
        report.add(section)
    return report


def _named_requests(given: Any) -> dict[str, Request]:
    """Open the studies. Unnamed ones are named after their data; or, where two share it, after their folders."""
    if isinstance(given, Mapping):
        requests = {str(name): _request_of(each) for name, each in given.items()}
    else:
        listed = [given] if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable) else given
        opened = [_request_of(source) for each in listed for source in _entries(each)]
        names = [each.results.study.origin.name for each in opened]
        folders = [each.folder.name if each.folder else name for name, each in zip(names, opened, strict=True)]
        names = _first_unique(names, folders)
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two studies are called {twice[0]!r}. Name each: {{'A': ...}} in Python, or A=FOLDER.")
        requests = dict(zip(names, opened, strict=True))
    if not requests:
        raise InputError("There is nothing to compare. Give report folders, or results by the names of their datasets.")
    return requests


def _entries(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike):
        return [source]
    path = located(source)
    return [path] if stored_results(path) else reports_in(path) or [path]


def _request_of(source: Any) -> Request:
    if isinstance(source, Request):
        return source
    if isinstance(source, Experiment):
        return source.report()._request
    if isinstance(source, Results):
        return Report(source)._request
    if isinstance(source, Report):
        return source._request
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A study is an experiment, its results or a report's folder, not a {type(source).__name__}.")
    if not (path := located(source)).is_dir():
        raise InputError(f"There is no folder {path}. Check the path, or run the study that saves its report there.")
    if "analyses" not in stored_results(path):
        return replace(Report(Results.load(path))._request, folder=path)
    return results_file.stored_request(path)

"""`Report`: an HTML report of one or several experiments."""

import copy
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import DataWarning, InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.experiment.experiment import require_focus
from receval_nb.io.files import PathLike, located
from receval_nb.protocols.fold import Fold
from receval_nb.report.contents import CONTENTS, in_order, with_study_marks
from receval_nb.report.main_table import groups, option_curves
from receval_nb.report.main_table.methods import shared_methods_files
from receval_nb.report.main_table.page import main_sections
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.request import Request
from receval_nb.report.saved import results_file, writing
from receval_nb.report.saved.folder import INDEX, is_page
from receval_nb.report.section import Section
from receval_nb.report.sections.methods import methods_files
from receval_nb.report.sections.provenance import running_script
from receval_nb.report.sections.user_sections import case_study, own_section
from receval_nb.results import Margin, Results
from receval_nb.results.comparisons import checked_margin
from receval_nb.results.inspection import Inspection
from receval_nb.results.slices import Key, indexed_by_text

Metrics = str | Iterable[str] | None


class Report:
    """An HTML report of one or several experiments. `rv.across` makes one of several.

    Most methods return a section, which displays in a notebook; or None, if it has nothing to show. Their order does
    not matter, and a call that is made again replaces its section.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave. The report judges their focus, and shows their tuning and checks.
    split
        The split that they were made on, for results that were loaded from a folder. It adds the figures on the data.
    baseline, margin
        As for `Results.compare`. The default baseline is popularity, or else the first model. A column of a grid
        works too: the other columns are then compared with it.
    title
        By default, the data's name and the task.
    about
        What a reader must know of this study, such as its limits. It stands on the first screen.
    command
        The command that reproduces the report. In a script, the default is the one that started it.
    source
        The address of the git repository to install the code from. Leave it out for blind review.
    """

    def __init__(
        self,
        results: Results,
        split: Fold | None = None,
        *,
        baseline: str = "",
        margin: Margin = None,
        title: str = "",
        about: str = "",
        command: str = "",
        source: str = "",
    ) -> None:
        if split is not None and split.fingerprint != results.study.fingerprint:
            raise InputError("These results were not made on this split. Pass the split that was evaluated.")
        if split is not None and results.fold is None:
            results = results.copy_with(fold=split)
        column = baseline if baseline in results.grid_columns and baseline not in results.models else ""
        has_failed = baseline not in results.models and baseline in _failed(results)
        if column or has_failed or not baseline:
            baseline = results.usual_baseline
        require_choice("baseline", baseline, results.models)
        task = "click prediction" if results.study.measures.task == "click" else "next-item ranking"
        self.title = title or f"{results.study.title}: {task}"
        command, script = (command, {}) if command else running_script()
        request = Request(
            results, baseline, checked_margin(margin, results.metrics), command, source, script, about=about
        )
        self._is_main_table = False
        self._added: dict[str, Section] = {}
        self._own_titles: list[str] = []
        #: What the author wrote outside the sections, by its place.
        self._own_content: dict[str, Any] = {"the title": title}
        self._id = uuid.uuid4().hex
        self._show(request.with_focus(results.focus, column))

    def __repr__(self) -> str:
        return f"<Report on {self.title}: {', '.join(section.id for section in self.sections)}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.finding()._repr_mimebundle_(**options)

    @property
    def results(self) -> Results:
        """The results of a report on one dataset."""
        return self._request.results

    @property
    def simulated(self) -> bool:
        """Whether any of the data is simulated."""
        return any(each.results.study.origin.simulated for each in self._studies.requests.values())

    @property
    def sections(self) -> list[Section]:
        """All that `save` writes, in the page's order."""
        own = self._main_sections() if self._is_main_table else map(self._section, CONTENTS)
        return in_order(filter(None, [*self._added.values(), *own]))

    def add(self, title: str | Section | Inspection | None, *content: Any) -> Section | None:
        """Add a section of your own.

        Parameters
        ----------
        title
            Its title. What `experiment.inspect` returns becomes a case study, with or without a title. A section that
            is already made, such as one from `rv.report.sten`, is given by itself.
        *content
            Text, matplotlib or seaborn figures, and DataFrames. A figure or frame may come with its caption, as
            `(frame, "A caption.")`. Text stays text: it is not HTML.

        Returns
        -------
        Section
        """
        if title is None:
            return None
        if isinstance(title, Section) and title.id == "published":  # as part of the request, it can be drawn again
            return self.published(title.record["published"], title.record["published_text"])
        if isinstance(title, Inspection):
            return self.add("A case study", title)
        if isinstance(title, Section):
            section = title
        else:
            titles = list(dict.fromkeys([*self._own_titles, title]))
            if len(content) == 1 and isinstance(content[0], Inspection):
                section = case_study(titles.index(title) + 1, title, content[0])
            else:
                section = own_section(titles.index(title) + 1, title, content, simulated=self.simulated)
            self._own_titles = titles
        section = replace(section, is_validation=self._studies.is_validation)
        marked = section if self._is_main_table else with_study_marks(section, self._request)
        self._added[section.id] = replace(marked, report=self._id)
        return self._added[section.id]

    def finding(self) -> Section:
        """Return the verdict, what was studied, the checklist, and the figure of differences."""
        return self.conclusion() if self._is_main_table else self._required_section("finding")

    def conclusion(self) -> Section:
        """Return the section that says on which datasets the focus wins, loses or cannot be told apart."""
        return self._main_sections()[0]

    def main_table(self) -> Section:
        """Return the table of models by datasets and metrics. Ranking and click studies each get one."""
        return self._main_sections()[1]

    def checklist(self) -> pd.DataFrame:
        """Return the six questions that a reviewer asks: dataset, question, status and answer."""
        rows = [{"dataset": name, **row} for name, each in self._studies.checklists.items() for row in each.rows]
        return pd.DataFrame(rows, columns=["dataset", "question", "status", "answer"])

    def claims(self) -> pd.DataFrame:
        """Return the focus's verdict on each dataset: dataset, rival, metric, difference, low, high, p, verdict."""
        return self._studies.claims.copy()

    def table(self, metrics: Metrics = None) -> pd.DataFrame:
        """Give all scores, as the main table has them.

        Parameters
        ----------
        metrics
            By default, the main table's.

        Returns
        -------
        DataFrame
            dataset, model, metric, value, sd, low, high, seeds, verdict. The focus's verdict is on its claim to beat
            every rival. Any other model's is on it against the focus.
        """
        return (self._studies if metrics is None else self._studies.on_metrics(metrics)).scores.copy()

    def by(
        self,
        key: Key,
        *,
        models: Sequence[str] = (),
        metric: str = "",
        groups: int = 4,
        edges: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Score and compare in groups of queries, on each dataset.

        Parameters
        ----------
        key, metric, groups, edges
            As for `Results.by`.
        models
            By default, the focus and each dataset's two best.

        Returns
        -------
        DataFrame
            dataset, and the columns of `Results.by`. Verdicts are on each model against the focus.
        """
        return self._studies.by(key, models, metric=metric, groups=groups, edges=edges)

    def slices(self, columns: Mapping[str, Key] | Key | None = None, **options: Any) -> Section | None:
        """Add scores in groups of queries.

        Parameters
        ----------
        columns
            One key, as for `by`, gives a section of its own with figures. On one dataset, a mapping from names to keys
            adds those to the table of groups by history length, item popularity and friend count.
        **options
            For one key, the other arguments of `by`.

        Returns
        -------
        Section
        """
        if columns is None and options:
            raise InputError(f"{listing(options)} can apply only to one key. Give it, as in slices('history_length').")
        if columns is None or (isinstance(columns, Mapping) and not self._is_main_table and not options):
            keys = {
                str(name): key if isinstance(key, str) else indexed_by_text(key)
                for name, key in (columns or {}).items()
            }
            return self._change("slices", groupings=keys)
        name = columns.replace("_", " ") if isinstance(columns, str) else str(getattr(columns, "name", None) or "group")
        table = self.by(columns, **options)
        section = groups.group_section(self._studies, name, table)
        return self.add(replace(section, own_content=[pd.DataFrame({name: table["group"]})]))

    def beyond_accuracy(self, k: int = 10) -> pd.DataFrame:
        """Describe the lists on each dataset whose results have them.

        Parameters
        ----------
        k
            The length of the lists.

        Returns
        -------
        DataFrame
            dataset, and the columns of `Results.beyond_accuracy`.
        """
        return groups.list_measures(self._studies, k)

    def options(self) -> pd.DataFrame:
        """Return the primary score at each setting of a numeric option, from grids and from tuning."""
        return option_curves.option_scores(self._studies)

    def focus(self, model: str) -> Section | None:
        """Judge one model against every rival. Its verdict then opens the report.

        Unless the experiment named this focus, p is corrected for its having been chosen later.

        Parameters
        ----------
        model
            A model, or a column of a grid. One that failed adds nothing.

        Returns
        -------
        Section
        """
        results = self.results
        if model not in (*results.models, *results.grid_columns):
            require_focus(model, [*results.models, *_failed(results)])
            return None
        self._show(self._request.with_focus(model))
        return self._section("focus" if model in results.models else "grid")

    def grid(self, *, reference: str = "", focus: str = "") -> Section | None:
        """Show the grid, if the models hold one.

        Parameters
        ----------
        reference
            The column that the others are compared with. The default is "none".
        focus
            The column to judge. The default is the experiment's focus, or else the last. Only the experiment's focus
            goes without Holm's correction.

        Returns
        -------
        Section
        """
        if focus and self.results.has_grid:
            require_choice("The grid's column", focus, self.results.grid_columns)
            self.focus(focus)
        if reference:
            self._show(self._request.with_focus(focus, reference))
        return self._section("grid")

    def power(self, baseline: str = "") -> Section | None:
        """Show what the tests could have found.

        Parameters
        ----------
        baseline
            The model that the others are compared with. By default, the tests are those of the claim.

        Returns
        -------
        Section
        """
        return self._change("power", power_baseline=baseline)

    def published(self, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
        """Add published scores beside ours.

        Parameters
        ----------
        figures
            The scores, as `{metric: {model: score}}`.
        text
            How far they can be compared.

        Returns
        -------
        Section
        """
        return self._change("published", published=figures, published_text=text)

    def departures(self, *statements: str) -> Section | None:
        """Add how this experiment differs from the paper that it follows.

        Parameters
        ----------
        *statements
            A sentence or more for each difference. Empty ones are skipped.

        Returns
        -------
        Section
        """
        return self._change(
            "departures", departures=[each for each in statements if each and each != self._request.about]
        )

    def parts(self) -> Section | None:
        """Return what the focus's ablations say of its parts."""
        return self._section("parts")

    def scores(self) -> Section | None:
        """Return each model's score and interval, on every metric."""
        return self._section("scores")

    def significance(self) -> Section | None:
        """Return each model's comparison with the baseline."""
        return self._section("significance")

    def curves(self) -> Section | None:
        """Return the metrics against the cut-off; or for clicks, ROC and calibration."""
        return self._section("curves")

    def data(self) -> Section | None:
        """Return the data's size after each step, and its shape."""
        return self._section("data")

    def audit(self) -> Section | None:
        """Return the split's checks for leaks and artefacts."""
        return self._section("audit")

    def training(self) -> Section | None:
        """Return the learning curves, and what a longer run gained."""
        return self._section("training")

    def tuning(self) -> Section | None:
        """Return what the search tried and chose."""
        return self._section("tuning")

    def robustness(self) -> Section | None:
        """Return the claim under other protocols."""
        return self._section("robustness")

    def placebos(self) -> Section | None:
        """Return what each model loses under each placebo."""
        return self._section("placebos")

    def periods(self) -> Section | None:
        """Return the claim in each test period, and in all together."""
        return self._section("periods")

    def methods(self) -> Section | None:
        """Return the protocol, the metrics and the test, in words."""
        return self._section("methods")

    def provenance(self) -> Section | None:
        """Return the command, and the hashes and versions that the runs were made with."""
        return self._section("provenance")

    def save(self, out_dir: PathLike, *, ids: bool = False, compact: bool = False) -> None:
        """Write the page, tables, figures, methods, outcomes and `results.json`.

        Parameters
        ----------
        out_dir
            The folder. An earlier report in it moves to `previous/`, and no file of yours is replaced.
        ids
            Whether to keep users' and items' ids and titles, and models' error messages, which may quote them.
            What you added is saved as you wrote it; without `ids`, a user's id in it refuses the save.
        compact
            Leave the top lists out, and hold click probabilities to 16 bits, from which all numbers then come.
        """
        self._require_other_folder(out_dir)
        if not ids:
            self._require_no_user_ids()
        saved = copy.copy(self)
        saved._show_all(self._studies.with_each(lambda request: request.for_saving(ids=ids, compact=compact)))
        if not ids:
            saved._added = {name: section.without_ids() for name, section in self._added.items()}
        sections = saved.sections
        if self._is_main_table:
            record = results_file.main_table_record(saved._studies, sections)
            writing.save(
                out_dir,
                self.title,
                sections,
                record | {"ids": bool(ids)},
                shared_methods_files(saved._studies),
                lambda _: [],
            )
        else:
            request = saved._request
            record = results_file.report_record(request, sections) | {"ids": bool(ids)}
            texts = methods_files(request)
            writing.save(
                out_dir, self.title, sections, record, texts, lambda to: results_file.write_outcomes(request, to)
            )
        if not ids and (cut := [each.title for each in self._added.values() if each.loses_content_without_ids]):
            message = f"What may show ids was left out of {listing(map(repr, cut))}. To keep it, save with ids=True."
            warnings.warn(message, DataWarning, stacklevel=2)

    def _require_no_user_ids(self) -> None:
        added = {f"the section {each.title!r}": each.own_content for each in self._added.values()}
        for request in self._studies.requests.values():
            request.results.private_ids.require_absent(self._own_content | added | request.own_content)

    def _require_other_folder(self, out_dir: PathLike) -> None:
        target = located(out_dir or ".").resolve()
        compared = [each.folder.resolve() for each in self._studies.requests.values() if each.folder]
        is_their_batch = is_page(target / INDEX) and any(target == each.parent for each in compared)
        if self._is_main_table and (target in compared or is_their_batch):
            raise InputError(f"{target} holds the reports that are compared. Save the comparison in another folder.")

    @property
    def _request(self) -> Request:
        if len(self._studies.requests) > 1:
            raise InputError(
                "This report has several datasets, and that call needs one. Call it on that dataset's own report."
            )
        return next(iter(self._studies.requests.values()))

    def _show(self, request: Request) -> None:
        if self._is_main_table:
            raise InputError("That would change one dataset's report. Make the change there, and call rv.across again.")
        self._show_all(Studies({request.results.study.origin.name: request}, request.subject))

    def _show_all(self, studies: Studies) -> None:
        self._studies = studies
        self._sections_by_id: dict[str, Section | None] = {}
        self._main: list[Section] = []

    def _change(self, name: str, **changes: Any) -> Section | None:
        """Change the request, and return the section that the change affects. If that fails, nothing is changed."""
        request = replace(self._request, **changes)
        CONTENTS[name].make(request)
        self._show(request)
        return self._section(name)

    def _section(self, name: str) -> Section | None:
        if name not in self._sections_by_id:
            section = CONTENTS[name].make(self._request)
            self._sections_by_id[name] = section and replace(with_study_marks(section, self._request), report=self._id)
        return self._sections_by_id[name]

    def _required_section(self, name: str) -> Section:
        section = self._section(name)
        assert section
        return section

    def _main_sections(self) -> list[Section]:
        self._main = self._main or [replace(section, report=self._id) for section in main_sections(self._studies)]
        return self._main


def _failed(results: Results) -> list[str]:
    return [failure.model for failure in results.failures]

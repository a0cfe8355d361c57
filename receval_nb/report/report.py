"""`Report`: a list of sections on one set of results, to show one by one and to save together."""

import copy
import functools
import uuid
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.errors import DataWarning, InputError, closest, require_choice, suggest
from receval_nb.common.words import listing
from receval_nb.io.files import PathLike, located
from receval_nb.models.lookup import is_built_in
from receval_nb.protocols.split import Split
from receval_nb.report.contents import CONTENTS, all_sections, make_section, stamped
from receval_nb.report.papers import cape, sten
from receval_nb.report.request import Alternative, Request
from receval_nb.report.saved import writing
from receval_nb.report.saved.kept import kept_parts
from receval_nb.report.saved.results_file import ResultsFile, stored_request
from receval_nb.report.section import Section
from receval_nb.report.sections.methods import methods_files
from receval_nb.report.sections.user_sections import case_study, own_section
from receval_nb.results import Focus, Placebos, Results, Robustness, Shortcuts, Tuning
from receval_nb.results.controls import Convergence, OverTime
from receval_nb.results.inspection import Inspection
from receval_nb.results.run import is_named_after
from receval_nb.results.slices import Key, own_column


class Report:
    """Each method but `save` returns a section, which displays in a notebook; or None, if it has nothing to show.

    The order of the calls does not matter, and a call that is made again replaces its section.

    split
        Adds the figures on the data.
    baseline, margin
        As for `Results.compare`. The default baseline is popularity, or else the first model. A column of a grid
        works too: the other columns are then compared with it.
    command
        The command that reproduces the report, if one does.
    source
        The address of the git repository to install the code from. Leave it out for blind review.
    """

    def __init__(
        self,
        results: Results,
        split: Split | None = None,
        *,
        baseline: str = "",
        margin: float | Mapping[str, float] | None = None,
        title: str = "",
        command: str = "",
        source: str = "",
    ) -> None:
        if split is not None and split.fingerprint != results.study.fingerprint:
            raise InputError("These results were not made on this split. Pass the split that was evaluated.")
        column = baseline if _is_column(results, baseline) else ""
        if column or not baseline or (baseline not in results.models and baseline in _failed(results)):
            baseline = results.usual_baseline
        task = "click prediction" if results.study.measures.task == "click" else "next-item ranking"
        self.results = results
        self.baseline = baseline
        self.title = title or f"{results.study.title}: {task}"
        self._request = Request(results, split, baseline, margin, command=command, source=source).with_grid(
            reference=column
        )
        self._made: dict[str, Section | None] = {}
        self._added: dict[str, Section] = {}
        self._sections: list[Section] = []
        self._own_titles: list[str] = []
        #: The titles of the sections that a notebook had added to the report that this one replaced.
        self._expected: list[str] = []
        self._id = uuid.uuid4().hex
        self._section("scores")  # a wrong baseline or margin is refused now

    def __repr__(self) -> str:
        return f"<Report on {self.title}: {', '.join(section.id for section in self.sections)}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.finding()._repr_mimebundle_(**options)

    @property
    def sections(self) -> list[Section]:
        """All that `save` writes, in the page's order."""
        if not self._sections:
            made = {name: self._section(name) for name in CONTENTS} | self._added
            self._sections = all_sections(self._request, list(made.values()), self._id)
        return list(self._sections)

    def add(self, title: str | Section | Inspection | None, *content: Any) -> Section | None:
        """Add a section of your own, from text, matplotlib or seaborn figures, and DataFrames.

        A figure or frame may come with its caption, as `(frame, "A caption.")`. Text stays text: it is not HTML.
        A section that is already made, such as one from `rv.report.sten`, is given by itself. What
        `experiment.inspect` returns becomes a case study, with or without a title.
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
                section = own_section(titles.index(title) + 1, title, content, self.results)
            self._own_titles = titles
        self._added[section.id] = stamped(section, self._request, self._id)
        self._sections = []
        return self._added[section.id]

    def finding(self) -> Section:
        """The answer in a sentence, a figure, and the checklist."""
        return self.sections[0]

    def checklist(self) -> pd.DataFrame:
        """The six questions that a reviewer asks: question, status ("holds", "concern" or "not checked") and answer."""
        return pd.DataFrame(self.finding().record["checklist"], columns=["question", "status", "answer"])

    def parts(self) -> Section | None:
        """What the focus's ablations and placebos say of its parts."""
        return self._section("parts")

    def scores(self) -> Section | None:
        """Each model's score and interval, on every metric."""
        return self._section("scores")

    def significance(self) -> Section | None:
        """Each model against the baseline."""
        return self._section("significance")

    def curves(self) -> Section | None:
        """Metrics against the cut-off; or for clicks, ROC and calibration."""
        return self._section("curves")

    def data(self) -> Section | None:
        """The data's size after each step, and its shape."""
        return self._section("data")

    def methods(self) -> Section:
        """The protocol, the metrics and the test, in words."""
        return next(section for section in self.sections if section.id == "methods")

    def provenance(self) -> Section | None:
        """The command, and the hashes and versions that the runs were made with."""
        return self._section("provenance")

    def training(self) -> Section | None:
        """Learning curves, if any model called `validate`."""
        return self._section("training")

    def audit(self) -> Section | None:
        """The split's checks for leaks; nothing for predictions that came without their split."""
        return self._section("audit")

    def focus(self, model: str, *, variants: Sequence[str] | None = None) -> Section | None:
        """Add the verdict on one model against every rival, which then opens the report, and on its variants.

        By default, the variants are the models declared as `variant_of` it, and those whose name is its own followed
        by a space or a bracket. A column of a grid works too. A model that did not run adds nothing.
        """
        results = self.results
        if _is_column(results, model):
            return self.grid(reference=self._request.reference_column, focus=model)
        if model not in results.models:
            warn_of_absent_focus(model, [*results.models, *_failed(results)])
            return None
        for variant in variants or ():
            require_choice("A variant", variant, results.models)
        self._start_again(self._request.asking(focus=Focus.of(results, model, variants), analyses={}))
        return self._section("focus")

    def grid(self, *, reference: str = "", focus: str = "") -> Section | None:
        """The grid, if the models hold one. Unless set, `reference` is "none" and `focus` the last column."""
        if reference or focus:
            self._start_again(self._request.with_grid(reference, focus, is_named=bool(focus)))
        return self._section("grid")

    def power(self, baseline: str = "") -> Section | None:
        """What the tests could have seen. By default: the grid's, those of `focus`, or those with the baseline."""
        return self._ask("power", power_baseline=baseline)

    def slices(self, columns: Mapping[str, Key] | None = None) -> Section | None:
        """Scores by history length, item popularity, friend count and your `columns`, as for `Results.by`."""
        groupings = {
            str(name): key if isinstance(key, str) else own_column(key) for name, key in (columns or {}).items()
        }
        return self._ask("slices", groupings=groupings)

    def robustness(self, study: Robustness | None) -> Section | None:
        """Add the scores under other protocols. None adds nothing, here and for `placebos` and `tuning`."""
        return self._ask("robustness", robustness=study) if study else None

    def placebos(self, study: Placebos | None) -> Section | None:
        """Add the drop under each placebo."""
        return self._ask("placebos", placebos=study) if study else None

    def shortcuts(self, study: Shortcuts | None) -> Section | None:
        """Add what each artefact of the split is worth. `Experiment.report` does."""
        return self._ask("shortcuts", shortcuts=study) if study else None

    def convergence(self, study: Convergence | None) -> Section | None:
        """Add to the section on training what a run twice as long gained."""
        return self._ask("training", convergence=study) if study else None

    def periods(self, study: OverTime | None) -> Section | None:
        """Add the focus's lead in each of several test periods."""
        return self._ask("periods", periods=study) if study else None

    def tuning(self, study: Tuning | None) -> Section | None:
        """Add the search, and what it chose."""
        return self._ask("tuning", tuning=study) if study else None

    def beside(self, other: Results, *, names: Sequence[str], text: str = "") -> Section | None:
        """Add the same models' scores under another protocol. `names` labels this protocol and that one."""
        expected = [model for model in self.results.models if model in other.models or model not in _failed(other)]
        if other.models != expected or len(names) != 2:
            raise InputError(
                "beside needs results for the same models, and two names: this protocol's and the other's."
            )
        return self._ask("alternative", alternative=Alternative(other, names[0], names[1], text))

    def published(self, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
        """Add published scores, as `{metric: {model: score}}`, beside ours. `text` says how far they compare."""
        return self._ask("published", published=figures, published_text=text)

    def departures(self, *statements: str) -> Section | None:
        """Add how this experiment differs from the paper that it follows. Empty statements are skipped."""
        return self._ask("departures", departures=list(filter(None, statements)))

    def explanation(self, model: Any, user: object) -> Section | None:
        """Short for `add(rv.report.sten.explanation(model, split, user))`."""
        return self.add(sten.explanation(model, self._required_split(), user))

    def positions(self, models: Mapping[str, Any], user: object = "") -> Section | None:
        """Short for `add(rv.report.cape.positions(models, split, user))`."""
        return self.add(cape.positions(models, self._required_split(), user))

    def save(self, out_dir: PathLike, *, ids: bool = True, compact: bool = False) -> None:
        """Write the page, tables, figures, methods, outcomes and, last, `results.json`.

        With `ids=False`, no file holds a user's or an item's id or title, and models' error messages are left out.
        With `compact`, the outcomes lack the top lists and hold click probabilities to 16 bits, from which all numbers
        then come.
        An earlier report in the folder moves to `previous/`. Files that the kit did not write are never replaced.
        """
        report = self if ids else self._without_ids()
        if compact:
            report = copy.copy(report)
            report._start_again(report._request.with_results(functools.cache(Results.compact)))
        sections = report.sections
        stored = ResultsFile(report._request, sections)
        texts = methods_files(report._request, sections)
        record = stored.record | {"ids": bool(ids)}
        writing.save(out_dir, self.title, sections, record, texts, partial(stored.write_outcomes, ids=ids))
        if dropped := [title for title in self._expected if title not in self._added_titles()]:
            said = (
                f"The report was made again, and saved without {listing(map(repr, dropped))}. Run the cells that add "
                "to the report, and save again."
            )
            warnings.warn(said, DataWarning, stacklevel=2)
        self._expected = []

    def _expect_sections_of(self, earlier: "Report") -> None:
        self._expected = list(dict.fromkeys([*earlier._expected, *earlier._added_titles()]))

    def _added_titles(self) -> list[str]:
        asked_for = (self._made.get(name) for name in ("published", "alternative", "departures"))
        return [section.title for section in (*self._added.values(), *asked_for) if section]

    def _without_ids(self) -> "Report":
        other = copy.copy(self)
        other._added = {name: section.without_ids() for name, section in self._added.items()}
        other._sections = []
        if (request := self._request.without_quoted_ids()) is not self._request:
            other._start_again(request)
        return other

    def _section(self, name: str) -> Section | None:
        if name not in self._made:
            self._made[name] = make_section(self._request, name, self._id)
        return self._made[name]

    def _ask(self, name: str, **changes: Any) -> Section | None:
        """Change the request, and make the one section that this bears on. If that fails, nothing is changed."""
        request = self._request.asking(**changes)
        self._made[name] = make_section(request, name, self._id)
        self._made.pop("parts", None)  # it also speaks of the placebos
        self._request = request
        self._sections = []
        return self._made[name]

    def _start_again(self, request: Request) -> None:
        self._request = request
        self._made = {}
        self._sections = []

    def _required_split(self) -> Split:
        if self._request.split is None:
            raise InputError("This section needs the split. Make the report with rv.Report(results, split).")
        return self._request.split


def reopen(folder: PathLike) -> Report:
    """The report in a folder, with today's test and wording, to change or to save elsewhere.

    The figures on the data and the sections that a notebook added are taken over as they are.
    """
    request = stored_request(folder)
    report = Report(request.results, baseline=request.baseline, margin=request.margin, title=request.title)
    figures, sections = kept_parts(located(folder), CONTENTS)
    report._start_again(request.asking(data_figures=figures))
    for section in sections:
        report.add(section)
    return report


def warn_of_absent_focus(focus: str, names: Sequence[str]) -> None:
    """A built-in model that is merely not run is no slip: the STEN notebooks always name `sten`."""
    is_near = closest(focus, names, 0.8) or any(is_named_after(name, focus) for name in names)
    if focus and focus not in names and (is_near or not is_built_in(focus)):
        said = f"There is no model {focus!r} to focus on, so the report has no verdict on it. {suggest(focus, names)}"
        warnings.warn(said, DataWarning, stacklevel=3)


def _is_column(results: Results, name: str) -> bool:
    return name not in results.models and name in results.grid_columns


def _failed(results: Results) -> list[str]:
    return [failure.model for failure in results.failures]

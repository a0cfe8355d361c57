"""`Report`: a list of sections on one set of results, to show one by one and to save together."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from receval_nb.common.errors import DataWarning, InputError, closest, require_choice, suggest
from receval_nb.io.paths import PathLike
from receval_nb.models.names import is_built_in
from receval_nb.protocols.split import Split
from receval_nb.report import saving
from receval_nb.report.basis import Basis
from receval_nb.report.contents import CONTENTS, Recipe, in_order
from receval_nb.report.papers import cape, sten
from receval_nb.report.section import Section
from receval_nb.report.sections import (
    alternative,
    checks,
    claims,
    controls,
    finding,
    own,
    provenance,
    shortcuts,
    slices,
)
from receval_nb.results import Placebos, Results, Robustness, Shortcuts, Tuning
from receval_nb.results.slices import Key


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
        self._basis = Basis(results, split, baseline, margin, command, reference_column=column)
        self._recipes = {name: recipe for name, recipe in CONTENTS.items() if recipe}
        self._made: dict[str, Section | None] = {}
        self._summing_up: list[Section] = []
        self._own_titles: list[str] = []
        self._id = uuid.uuid4().hex
        self._section("scores")  # a wrong baseline or margin is refused now

    def __repr__(self) -> str:
        return f"<Report on {self.title}: {', '.join(section.id for section in self.sections)}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.finding()._repr_mimebundle_(**options)

    @property
    def sections(self) -> list[Section]:
        """All that `save` writes, in the page's order."""
        body = in_order(filter(None, map(self._section, list(self._recipes))))
        if not self._summing_up:
            made = [finding.finding_section(self._basis, body), provenance.methods_section(self._basis, body)]
            self._summing_up = list(map(self._stamped, made))
        return in_order([*body, *self._summing_up])

    def add(self, title: str | Section | None, *content: Any) -> Section | None:
        """Add a section of your own, from text, matplotlib or seaborn figures, and DataFrames.

        A figure or frame may come with its caption, as `(frame, "A caption.")`. Text stays text: it is not HTML.
        A section that is already made, such as one from `rv.report.sten`, is given by itself.
        """
        if title is None:
            return None
        if isinstance(title, Section):
            section = title
        else:
            titles = list(dict.fromkeys([*self._own_titles, title]))
            section = own.own_section(
                titles.index(title) + 1, title, content, simulated=self.results.study.origin.simulated
            )
            self._own_titles = titles
        return self._put(section.id, lambda _: section)

    def finding(self) -> Section:
        """The answer in a sentence, all scores in a figure, and the warnings of all sections."""
        return self.sections[0]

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
            return self.grid(reference=self._basis.reference_column, focus=model)
        if model not in results.models:
            warn_of_absent_focus(model, [*results.models, *_failed(results)])
            return None
        chosen = tuple(results.variants(model) if variants is None else variants)
        for variant in chosen:
            require_choice("A variant", variant, results.models)
        self._rebase(focus=model, variants=chosen)
        return self._section("focus")

    def grid(self, *, reference: str = "", focus: str = "") -> Section | None:
        """The grid, if the models hold one. Unless set, `reference` is "none" and `focus` the last column."""
        if self._basis.reference and (reference or focus):
            for column in filter(None, (reference, focus)):
                require_choice("The grid's column", column, self.results.grid.columns)
            self._rebase(reference_column=reference, focus_column=focus)
        return self._section("grid")

    def power(self, baseline: str = "") -> Section | None:
        """What the tests could have seen. By default: the grid's, those of `focus`, or those with the baseline."""
        return self._put("power", lambda basis: checks.power_section(basis, baseline))

    def slices(self, columns: Mapping[str, Key] | None = None) -> Section | None:
        """Scores by history length, item popularity, friend count and your `columns`, as for `Results.by`."""
        return self._put("slices", lambda basis: slices.slices_section(basis, columns))

    def robustness(self, study: Robustness | None) -> Section | None:
        """Add the scores under other protocols. None adds nothing, here and for `placebos` and `tuning`."""
        return self._put("robustness", lambda basis: controls.robustness_section(basis, study)) if study else None

    def placebos(self, study: Placebos | None) -> Section | None:
        """Add the drop under each placebo."""
        return self._put("placebos", lambda basis: controls.placebo_section(basis, study)) if study else None

    def shortcuts(self, study: Shortcuts | None) -> Section | None:
        """Add what each artefact of the split is worth. `Experiment.report` does."""
        return self._put("shortcuts", lambda basis: shortcuts.shortcuts_section(basis, study)) if study else None

    def tuning(self, study: Tuning | None) -> Section | None:
        """Add the search, and what it chose."""
        return self._put("tuning", lambda basis: checks.tuning_section(basis, study)) if study else None

    def beside(self, other: Results, *, names: Sequence[str], text: str = "") -> Section | None:
        """Add the same models' scores under another protocol. `names` labels this protocol and that one."""
        return self._put("alternative", lambda basis: alternative.alternative_section(basis, other, names, text))

    def published(self, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
        """Add published scores, as `{metric: {model: score}}`, beside ours. `text` says how far they compare."""
        return self._put("published", lambda basis: claims.published_section(basis.results, figures, text))

    def departures(self, *statements: str) -> Section | None:
        """Add how this experiment differs from the paper that it follows. Empty statements are skipped."""
        return self._put("departures", lambda _: claims.departures_section(statements))

    def explanation(self, model: Any, user: object) -> Section | None:
        """Short for `add(rv.report.sten.explanation(model, split, user))`."""
        return self.add(sten.explanation(model, self._basis.needed_split(), user))

    def positions(self, models: Mapping[str, Any], user: object = "") -> Section | None:
        """Short for `add(rv.report.cape.positions(models, split, user))`."""
        return self.add(cape.positions(models, self._basis.needed_split(), user))

    def save(self, out_dir: PathLike, *, ids: bool = True) -> None:
        """Write the page, tables, figures, methods, outcomes and, last, `results.json`.

        With `ids=False`, the outcomes hold numbers in place of users' and items' ids, and no titles.
        An earlier report in the folder moves to `previous/`. Files that the kit did not write are never replaced.
        """
        basis = self._basis
        sections = self.sections
        methods = saving.methods_of(basis, sections)
        write_outcomes = partial(basis.ledger.write, ids=ids)
        saving.save(out_dir, self.title, sections, saving.record_of(basis, sections), methods, write_outcomes)

    def _section(self, name: str) -> Section | None:
        return self._made[name] if name in self._made else self._put(name, self._recipes[name])

    def _put(self, name: str, recipe: Recipe) -> Section | None:
        section = recipe(self._basis)
        self._recipes[name] = recipe
        self._summing_up = []
        self._made[name] = section and self._stamped(section)
        return self._made[name]

    def _stamped(self, section: Section) -> Section:
        study = self.results.study
        return replace(
            section, simulated=study.origin.simulated, knows_target_time=study.knows_target_time, report=self._id
        )

    def _rebase(self, **changes: Any) -> None:
        self._basis = replace(self._basis, **changes)
        self._made.clear()


def warn_of_absent_focus(focus: str, names: Sequence[str]) -> None:
    """A built-in model that is merely not run is no slip: the STEN notebooks always name `sten`."""
    if focus and focus not in names and (closest(focus, names, 0.8) or not is_built_in(focus)):
        said = f"There is no model {focus!r} to focus on, so the report has no verdict on it. {suggest(focus, names)}"
        warnings.warn(said, DataWarning, stacklevel=3)


def _is_column(results: Results, name: str) -> bool:
    return name not in results.models and results.has_grid and name in results.grid.columns


def _failed(results: Results) -> list[str]:
    return [failure.model for failure in results.failures]

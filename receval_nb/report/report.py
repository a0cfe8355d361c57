"""`Report`: the sections for one set of results, to show one by one and to save together."""

import html
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import display

from receval_nb.common.errors import InputError
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.protocols.split import Split
from receval_nb.report import checks, claims, controls, finding, folder
from receval_nb.report.blind import scrub
from receval_nb.report.citations import methods_files
from receval_nb.report.curves import curves_section
from receval_nb.report.data import data_section
from receval_nb.report.grid import GridStudy, positions_section
from receval_nb.report.ledger import Ledger
from receval_nb.report.page import render_page
from receval_nb.report.provenance import methods_section, provenance, provenance_section
from receval_nb.report.scores import alternative_section, scores_section, significance_section
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.slices import slices_section
from receval_nb.report.training import training_section
from receval_nb.results import Placebos, Results, Robustness, Tuning
from receval_nb.results.slices import Key


class Report:
    """Each method but `save` returns a section, which displays in a notebook.

    split
        Adds the figures on the data.
    baseline, margin
        As for `Results.compare`. The default baseline is popularity, or else the first model.
    command
        The command that reproduces the report.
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
        self.results, self._split, self._margin = results, split, margin
        self.baseline = baseline or results.usual_baseline
        task = "click prediction" if results.study.measures.task == "click" else "next-item ranking"
        self.title = title or f"{results.study.title}: {task}"
        self._simulated = results.study.origin.simulated
        self._summary = results.summary()
        self._comparisons = results.compare(self.baseline, margin=margin)
        self._ledger, self._focus = Ledger(results), ""
        #: The verdict of `focus`, and the models of each of its tables.
        self._claim, self._families = "", dict[str, list[str]]()
        self._placebos: pd.DataFrame | None = None
        whole_grid = results.has_grid and len(results.grid.columns) > 1
        self._grid = GridStudy.of(self._ledger, "", "", margin) if whole_grid else None
        #: The opening's warnings, by the check that gave them.
        self._cautions = {
            "results": finding.warnings(results, self._comparisons),
            "audit": checks.audit_cautions(results.study),
        }
        self._provenance = provenance(results, command)
        self._sections: dict[str, Section] = {}
        self._extras: dict[str, Any] = {}

    def finding(self) -> Section:
        """The answer in a sentence, every verdict, and the warnings that apply."""
        verdicts = finding.tally(self.results, self._comparisons, self.baseline)
        lead, *also = self._headlines()
        paragraphs = filter(None, [*also, verdicts, finding.about_models(self.results)])
        blocks: list[Block] = [Text("lead", [lead]), *paragraphs, Text("warnings", self._warnings())]
        return Section("finding", "Finding", blocks, self._simulated)

    def scores(self) -> Section:
        return scores_section(self.results, self._summary, self._comparisons)

    def significance(self) -> Section:
        return self._once("significance", lambda: significance_section(self.results, self._comparisons, self.baseline))

    def curves(self) -> Section:
        """Metrics against the cut-off; or for clicks, ROC and calibration."""
        return self._once("curves", lambda: curves_section(self.results, self.baseline))

    def data(self) -> Section:
        return self._once("data", lambda: data_section(self._split or self.results.study))

    def methods(self) -> Section:
        budget = self._extras.get("tuning", {}).get("trials")
        tuned = [f"Each tuned model had {budget} trials with Optuna, on validation data alone."] if budget else []
        return methods_section(self.results, self.baseline, self._margin, tuned)

    def provenance(self) -> Section:
        return provenance_section(self._provenance, self._simulated)

    def departures(self, *statements: str) -> Section | None:
        """Add how this study differs from the paper that it follows. Empty statements are skipped."""
        self._extras["departures"] = said = [statement for statement in statements if statement]
        section = Section("departures", "Differences from the paper", [Text("list", said)], self._simulated)
        return self._add("departures", section if said else None)

    def training(self) -> Section | None:
        """Learning curves, if any model called `validate`."""
        return self._sections.get("training") or self._add("training", training_section(self.results))

    def focus(self, model: str, *, variants: Sequence[str] | None = None) -> Section | None:
        """Add the verdict on one model against its best rival, which then opens the report, and on its variants.

        By default, the variants are the other models whose names start with its name. A model that did not run
        adds nothing.
        """
        if model not in self.results.models or len(self.results.models) < 2:
            return None
        if variants is None:
            variants = [other for other in self.results.models if other != model and other.startswith(model)]
        section, self._claim = claims.focus_section(self._ledger, model, variants, self._margin)
        rivals = [other for other in self.results.models if other != model and other not in variants]
        self._focus, self._families = model, {"power": rivals, "power of ablations": list(variants)}
        return self._add("focus", section)

    def grid(self, *, reference: str = "", focus: str = "") -> Section | None:
        """The grid, if the models hold one. Unless set, `reference` is "none" and `focus` the last column."""
        if self._grid and (reference or focus):
            self._grid = GridStudy.of(self._ledger, reference, focus, self._margin)
        return self._add("grid", self._grid.section() if self._grid else None)

    def positions(self, models: Mapping[str, Any], user: object = "") -> Section | None:
        """Add the positions that DIN models from `rv.fit` give to a history: a user's, or one of a dozen items."""
        return self._add("positions", positions_section(models, self._needed_split(), user))

    def audit(self) -> Section | None:
        """The split's checks for leaks; nothing for predictions that came without their split."""
        return self._add("audit", checks.audit_section(self.results.study))

    def power(self, baseline: str = "") -> Section | None:
        """What the tests could have seen. By default: the grid's, those of `focus`, or those with the baseline."""
        if self._grid and not baseline:
            table = self._ledger.compute("power", "grid.power", reference=self._grid.reference, margin=self._margin)
        elif self._focus and not baseline:
            asked: dict[str, Any] = {"baseline": self._focus, "margin": self._margin}
            table = pd.concat(
                self._ledger.compute(name, "power", only=[self._focus, *others], **asked)
                for name, others in self._families.items()
                if others
            ).reset_index(drop=True)
        else:
            table = self._ledger.compute("power", "power", baseline=baseline or self.baseline, margin=self._margin)
        return self._add("power", checks.power_section(self.results, table))

    def slices(self, columns: Mapping[str, Key] | None = None) -> Section | None:
        """Scores by history length, item popularity, friend count and your `columns`, as for `Results.by`."""
        traits = [] if self.results.traits is None else list(self.results.traits.queries)
        keys = {name.replace("_", " "): name for name in traits} | {str(k): v for k, v in (columns or {}).items()}
        return self._add("slices", slices_section(self._ledger, keys, self.baseline, self._margin, self._focus))

    def robustness(self, study: Robustness | None) -> Section | None:
        """Add what `rv.robustness` found. None adds nothing, here and for `placebos` and `tuning`."""
        if study is None:
            return None
        self._require_own(next(iter(study.results.values())).study.fingerprint)
        table = self._ledger.compute("robustness", "summary", of=study, margin=self._margin)
        self._cautions["robustness"] = controls.robustness_cautions(table)
        return self._add("robustness", controls.robustness_section(self.results, study, table))

    def placebos(self, study: Placebos | None) -> Section | None:
        if study is None:
            return None
        self._require_own(next(iter(study.results.values())).study.fingerprint)
        self._placebos = self._ledger.compute("placebos", "summary", of=study, margin=self._margin)
        return self._add("placebos", controls.placebo_section(study, self._placebos))

    def tuning(self, study: Tuning | None) -> Section | None:
        if study is None:
            return None
        self._require_own(study.fingerprint)
        searched = json.loads(scrub(json.dumps({"searched": study.spaces, "chosen": study.chosen}, default=str)))
        self._extras["tuning"] = {"trials": study.budget, "metric": study.metric, **searched}
        self._cautions["tuning"] = checks.tuning_cautions(self.results, study)
        return self._add("tuning", checks.tuning_section(self.results, study))

    def published(self, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
        """Add published scores, as `{metric: {model: score}}`, beside ours. `text` says how far they compare."""
        return self._add("published", claims.published_section(self.results, figures, text))

    def explanation(self, model: Any, user: object) -> Section | None:
        """Add which friends' events weighed on one user's recommendation. `model` comes from `rv.fit`."""
        return self._add("explanation", claims.explanation_section(model, self._needed_split(), user))

    def beside(self, other: Results, *, names: Sequence[str], text: str = "") -> Section:
        """Add the same models' scores under another protocol. `names` labels this protocol and that one."""
        if other.models != self.results.models or len(names) != 2:
            raise InputError(
                "beside needs results for the same models, and two names: this protocol's and the other's."
            )
        self._sections["alternative"] = alternative_section(
            self._ledger, other, names, self.baseline, self._margin, text
        )
        self._extras["alternative"] = {
            "name": names[1],
            "protocol": dict(other.study.protocol),
            "fingerprint": other.study.fingerprint,
        }
        return self._sections["alternative"]

    def save(self, out_dir: PathLike) -> None:
        """Write the page, tables, figures, methods, outcomes and, last, `results.json`, over an earlier report's."""
        if not out_dir:
            raise InputError("out_dir is empty. Name a folder for the report, such as reports/mine.")
        target = Path(out_dir).expanduser()
        for usual in (self.grid, self.audit, self.power, self.slices, self.training):
            if usual.__name__ not in self._sections:
                usual()
        sections = [
            self.finding(),
            self.scores(),
            self.significance(),
            self.curves(),
            self.data(),
            self.methods(),
            self.provenance(),
        ]
        sections += [section for section in self._sections.values() if section not in sections]
        parts = [section.part for section in sections]
        texts = {folder.PAGE: render_page(self.title, parts, simulated=self._simulated)}
        texts |= methods_files(self.results, [str(block) for block in self.methods().blocks])
        folder.write(target, sections, texts, self._record(), self._ledger)
        if hasattr(get_ipython(), "kernel"):
            # The executed notebook carries the whole page, for `receval render`.
            page = {"title": self.title, "simulated": self._simulated, "parts": [asdict(part) for part in parts]}
            said = f"Saved {scrub(str(Path(target.name, folder.PAGE)))}, with its tables, figures and results.json."
            display(
                {"text/html": f"<p>{html.escape(said)}</p>", "text/plain": said}, raw=True, metadata={"receval": page}
            )

    def _headlines(self) -> list[str]:
        usual = finding.headline(self.results, self._summary, self._comparisons, self.baseline)
        if self._claim:
            return [f"On {self.results.study.title}, {self._claim}", usual]
        return [self._grid.headline(), usual] if self._grid else [usual]

    def _warnings(self) -> list[str]:
        idle = [] if self._placebos is None else controls.placebo_cautions(self._placebos, self._focus)
        return [warning for found in (*self._cautions.values(), idle) for warning in found]

    def _needed_split(self) -> Split:
        if self._split is None:
            raise InputError("This section needs the split. Make the report with rv.Report(results, split).")
        return self._split

    def _require_own(self, fingerprint: str) -> None:
        if fingerprint != self.results.study.fingerprint:
            raise InputError("That was made on another split than this report's results. Use one split for both.")

    def _add(self, name: str, section: Section | None) -> Section | None:
        self._sections.pop(name, None)
        self._sections |= {name: section} if section else {}
        return section

    def _once(self, name: str, make: Callable[[], Section]) -> Section:
        if name not in self._sections:
            self._sections[name] = make()
        return self._sections[name]

    def _record(self) -> dict[str, Any]:
        study = self.results.study
        size = study.origin.steps[-1]
        return {
            "title": self.title,
            "finding": self._headlines()[0],
            "warnings": self._warnings(),
            "dataset": {
                "name": study.origin.name,
                "simulated": self._simulated,
                "users": size.users,
                "items": size.items,
                "events": size.events,
                "credit": study.origin.credit,
                "steps": [asdict(step) for step in study.origin.steps],
                "notes": study.origin.notes,
                "facts": dict(study.facts),
            },
            "protocol": dict(study.protocol),
            "primary": self.results.primary,
            "baseline": self.baseline,
            "margin": self._margin,
            "audit": study.audit,
            "summary": self._summary.to_dict("records"),
            "comparisons": self._comparisons.to_dict("records"),
            **self._extras,
            "provenance": self._provenance,
        }

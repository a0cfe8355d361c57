"""`Report`: the sections for one set of results, to show one by one and to save together."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from IPython import get_ipython
from IPython.display import display

from receval_nb.common.errors import InputError
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.protocols.split import Split
from receval_nb.report import claims, finding, folder
from receval_nb.report.blind import scrub
from receval_nb.report.curves import curves_section
from receval_nb.report.data import data_section
from receval_nb.report.page import render_page
from receval_nb.report.provenance import methods_section, provenance, provenance_section
from receval_nb.report.scores import alternative_section, scores_section, significance_section
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.training import training_section
from receval_nb.results import Results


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
        self.baseline = baseline or ("popularity" if "popularity" in results.models else results.models[0])
        task = "click prediction" if results.study.measures.task == "click" else "next-item ranking"
        self.title = title or f"{results.study.title}: {task}"
        self._simulated = results.study.origin.simulated
        self._summary = results.summary()
        self._comparisons = results.compare(self.baseline, margin=margin)
        self._headline = finding.headline(results, self._summary, self._comparisons, self.baseline)
        self._warnings = finding.warnings(results, self._comparisons)
        self._provenance = provenance(results, command)
        self._sections: dict[str, Section] = {}
        self._extras: dict[str, Any] = {}

    def finding(self) -> Section:
        """The answer in a sentence, every verdict, and the warnings that apply."""
        verdicts = finding.tally(self.results, self._comparisons, self.baseline)
        paragraphs = filter(None, [verdicts, finding.about_models(self.results)])
        blocks: list[Block] = [Text("lead", [self._headline]), *paragraphs, Text("warnings", self._warnings)]
        return Section("finding", "Finding", blocks, self._simulated)

    def scores(self) -> Section:
        return scores_section(self.results, self._summary)

    def significance(self) -> Section:
        return self._once("significance", lambda: significance_section(self.results, self._comparisons, self.baseline))

    def curves(self) -> Section:
        """Metrics against the cut-off; or for clicks, ROC and calibration."""
        return self._once("curves", lambda: curves_section(self.results))

    def data(self) -> Section:
        return self._once("data", lambda: data_section(self._split or self.results.study))

    def methods(self) -> Section:
        return methods_section(self.results, self.baseline, self._margin)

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
        """Add the verdict on one model against its best rival, and on its variants; nothing if it did not run.

        By default, the variants are the other models whose names start with its name.
        """
        if model not in self.results.models or len(self.results.models) < 2:
            return None
        if variants is None:
            variants = [other for other in self.results.models if other != model and other.startswith(model)]
        return self._add("focus", claims.focus_section(self.results, model, variants, self._margin))

    def published(self, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
        """Add published scores, as `{metric: {model: score}}`, beside ours. `text` says how far they compare."""
        return self._add("published", claims.published_section(self.results, figures, text))

    def explanation(self, model: Any, user: object) -> Section | None:
        """Add which friends' events weighed on one user's recommendation. `model` comes from `rv.fit`."""
        if self._split is None:
            raise InputError("An explanation needs the split. Make the report with rv.Report(results, split).")
        return self._add("explanation", claims.explanation_section(model, self._split, user))

    def beside(self, other: Results, *, names: Sequence[str], text: str = "") -> Section:
        """Add the same models' scores under another protocol. `names` labels this protocol and that one."""
        if other.models != self.results.models or len(names) != 2:
            raise InputError(
                "beside needs results for the same models, and two names: this protocol's and the other's."
            )
        self._sections["alternative"] = alternative_section(
            self.results, other, names, self.baseline, self._margin, text
        )
        self._extras["alternative"] = {
            "name": names[1],
            "protocol": dict(other.study.protocol),
            "fingerprint": other.study.fingerprint,
            "summary": other.summary().to_dict("records"),
            "comparisons": other.compare(self.baseline, margin=self._margin).to_dict("records"),
        }
        return self._sections["alternative"]

    def save(self, out_dir: PathLike) -> None:
        """Write `report.html`, `tables/`, `figures/` and, last, `results.json`, in place of an earlier report's."""
        if not out_dir:
            raise InputError("out_dir is empty. Name a folder for the report, such as reports/mine.")
        target = Path(out_dir).expanduser()
        self.training()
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
        folder.write(target, sections, render_page(self.title, parts, simulated=self._simulated), self._record())
        if hasattr(get_ipython(), "kernel"):
            # The executed notebook carries the whole page, for `receval render`.
            page = {"title": self.title, "simulated": self._simulated, "parts": [asdict(part) for part in parts]}
            said = f"Saved {scrub(str(Path(target.name, folder.PAGE)))}, with its tables, figures and results.json."
            display(
                {"text/html": f"<p>{html.escape(said)}</p>", "text/plain": said}, raw=True, metadata={"receval": page}
            )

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
            "finding": self._headline,
            "warnings": self._warnings,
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
            "summary": self._summary.to_dict("records"),
            "comparisons": self._comparisons.to_dict("records"),
            **self._extras,
            "provenance": self._provenance,
        }

"""What each release offered and stored keeps working. Its files, in formats/N, are never written again.

Format 1 is commit a8fd281, and format 2 is commit 044b34c.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import edit, reseal

import receval_nb as rv

FORMATS = Path(__file__).parent / "formats"
REPORTS = ["1/ranking", "1/click", "1/focus", "1/grid", "2/focus", "2/grid", "2/beside"]


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_verifies_and_opens_whole(name):
    said = rv.verify(FORMATS / name)
    assert said.startswith("Verified") and ("by the earlier test" in said or name[0] != "1")
    results = rv.Results.load(FORMATS / name)
    stored = pd.DataFrame(json.loads((FORMATS / name / "results.json").read_text())["summary"])
    assert results.summary()["value"].tolist() == pytest.approx(stored["value"].tolist())
    assert results.study.origin.simulated and len(results.by("history_length")) and results.study.audit
    assert results.has_grid == name.endswith(("grid", "beside"))


@pytest.mark.parametrize("name", REPORTS)
def test_a_forged_row_does_not_verify(name, tmp_path):
    folder = shutil.copytree(FORMATS / name, tmp_path / "copy")
    edit(folder, lambda stored: stored["summary"][0].update(value=0.987))
    reseal(folder)
    with pytest.raises(rv.InputError, match="value is 0.987, but the outcomes give"):
        rv.verify(folder)


def test_format_2_is_drawn_again_with_all_that_was_asked_of_it(tmp_path):
    rv.report.reopen(FORMATS / "2/focus").save(tmp_path)
    old, new = (json.loads((folder / "results.json").read_text()) for folder in (FORMATS / "2/focus", tmp_path))
    kept = ["focus", "margin", "departures", "published", "failures", "untried_shortcuts", "summary"]
    assert {key: new[key] for key in kept} == {key: old[key] for key in kept}
    assert set(new["analyses"]) >= set(old["analyses"]) and new["tuning"]["chosen"] == {"ease": {"recency": 0.8}}
    assert "the tables and the finding" in rv.verify(tmp_path)

    page, methods = ((tmp_path / name).read_text() for name in ("report.html", "methods/methods.tex"))
    assert '.<span class="advice"> Keep some with where=' in page
    assert (
        r"Sequential rules (variant)~\cite{ludewig2018}, EASE (variant)~\cite{steck2019}, STEN~\cite{li2021}" in methods
    )
    assert "STEN and timeless read the last 50 events" in methods


@pytest.mark.parametrize(("name", "shown"), [("grid", "DIN + CAPE"), ("beside", "Cosine SASRec (blocks=1) + RoPE")])
def test_a_format_2_grid_keeps_its_names_and_its_claim(name, shown):
    report = rv.report.reopen(FORMATS / "2" / name)
    stored = json.loads((FORMATS / "2" / name / "results.json").read_text())
    assert shown in repr(report.methods())
    assert (
        report.finding().record["finding"].partition(" (difference")[0]
        == stored["finding"].partition(" (difference")[0]
    )


def test_a_main_table_verifies():
    assert rv.verify(FORMATS / "2/across").startswith("Verified")


@pytest.mark.parametrize("release", "12")
@pytest.mark.parametrize(("name", "metric"), [("export", "recall@10"), ("click_export", "auc")])
def test_an_exported_split_opens(release, name, metric):
    answers = pd.read_csv(FORMATS / release / name / "answers/test.csv", dtype=str)
    oracle = answers[["query", "user", "item"]].assign(score=answers.get("label", 1))
    assert rv.score(FORMATS / release / name, {"oracle": oracle}, complete=True).values("oracle", metric).mean() == 1

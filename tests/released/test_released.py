"""What each release stored keeps opening. Its files, in formats/N, are never written again.

Format 1 is commit a8fd281, format 2 is 044b34c, format 3 is 18f01eb, and format 4 is 1a08127.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import edit, reseal

import receval_nb as rv

FORMATS = Path(__file__).parent / "formats"
REPORTS = [
    "1/ranking",
    "1/click",
    "1/focus",
    "1/grid",
    "2/focus",
    "2/grid",
    "2/beside",
    "3/focus",
    "3/grid",
    "3/beside",
    "4/focus",
    "4/grid",
]


def stored(folder):
    return json.loads((folder / "results.json").read_text())


def page(folder):
    return BeautifulSoup((folder / "report.html").read_text(), "html.parser")


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_verifies_and_opens_whole(name):
    assert rv.verify(FORMATS / name).startswith("Verified")
    results = rv.Results.load(FORMATS / name)
    then = pd.DataFrame(stored(FORMATS / name)["summary"])
    columns = ["value", "low", "high"] if name >= "3" else ["value"]  # today's intervals date from format 3
    pd.testing.assert_frame_equal(results.summary()[columns], then[columns])
    assert results.study.origin.simulated and len(results.by("history_length")) and results.study.audit
    assert results.has_grid == (name.endswith("grid") or name == "2/beside")


@pytest.mark.parametrize("name", ["1/ranking", "2/grid", "3/beside", "4/focus"])
def test_a_forged_score_does_not_verify(name, tmp_path):
    folder = shutil.copytree(FORMATS / name, tmp_path / "copy")
    edit(folder, lambda stored: stored["summary"][0].update(value=0.987))
    reseal(folder)
    with pytest.raises(rv.InputError, match="value is 0.987"):
        rv.verify(folder)


@pytest.mark.parametrize("name", ["1/focus", "2/focus", "3/focus"])
def test_a_report_is_drawn_again_with_its_roles_its_checks_and_its_own_sections(name, tmp_path):
    rv.report.reopen(FORMATS / name).save(tmp_path, ids=True)
    old, new = stored(FORMATS / name), stored(tmp_path)

    assert "and comparisons" in rv.verify(tmp_path)
    assert new["margin"] == old["margin"] and new["tuning"]["chosen"] == old["tuning"]["chosen"]
    assert set(old["departures"]) <= set(new["departures"]) and "parity" in new["groupings"]
    for then, now in (("rivals", "lead_over_rivals"), ("ablations", "lead_over_variants")):
        before = {row["model"]: -row["difference"] for row in old["analyses"][then]["rows"]}
        assert {row["rival"]: row["difference"] for row in new["analyses"][now]["rows"]} == pytest.approx(before)
    assert {"robustness", "placebos", "convergence", "periods"} & set(old["analyses"]) <= set(new["analyses"])
    for section in page(FORMATS / name).select("section[id^=own_], #shortcuts"):
        kept = page(tmp_path).find(id=section["id"])
        assert [str(each) for each in kept.select("td, img")] == [str(each) for each in section.select("td, img")] != []


@pytest.mark.parametrize("name", ["4/focus", "4/grid"])
def test_a_report_of_format_4_is_drawn_again_with_the_same_claim_and_checks(name, tmp_path):
    rv.report.reopen(FORMATS / name).save(tmp_path, ids=True)
    old, new = stored(FORMATS / name), stored(tmp_path)

    assert "and comparisons" in rv.verify(tmp_path)
    assert set(old["analyses"]) <= set(new["analyses"])
    for analysis in {"claim", "periods", "placebos", "robustness", "slices"} & set(old["analyses"]):
        then, now = (pd.DataFrame(each["analyses"][analysis]["rows"]) for each in (old, new))
        pd.testing.assert_frame_equal(now[then.columns], then)
    for section in page(FORMATS / name).select("section[id^=own_]"):
        assert page(tmp_path).find(id=section["id"]).text.split() == section.text.split()


def test_a_history_of_format_4_opens_with_its_outcomes():
    history = rv.history(FORMATS / "4/cache")
    assert list(history["model"]) == ["popularity", "markov", "ease", "longer", "net"]
    assert history["tested"].all()
    scores = history.results({"popularity": 0, "markov": 1}).summary("recall@10")["value"]
    assert list(scores) == pytest.approx(list(history["validation"][:2]))


def test_without_ids_an_old_report_keeps_its_text_its_tables_and_the_probes_table(tmp_path):
    with pytest.warns(rv.DataWarning, match="My analysis.*ids=True"):
        rv.report.reopen(FORMATS / "3/focus").save(tmp_path)
    own = page(tmp_path).find(id="own_1_my_analysis")
    assert "A sentence of my own." in own.text and "My table." in own.text and not own.find("img")
    assert (tmp_path / "tables/shortcuts.csv").read_bytes() == (FORMATS / "3/focus/tables/shortcuts.csv").read_bytes()


def test_an_ablation_that_only_its_name_declared_stays_one():
    results = rv.Results.load(FORMATS / "3/focus")
    assert results.variants("markov") == ["markov (neighbours)", "noise"]
    then = stored(FORMATS / "3/focus")["analyses"]["claim"]["rows"][0]
    assert results.claim(margin=0.02).iloc[0][list(then)].to_dict() == pytest.approx(then)


@pytest.mark.parametrize("name", ["1/focus", "2/beside", "3/beside"])
def test_a_second_protocol_joins_the_other_protocols(name):
    then = stored(FORMATS / name)
    results = rv.Results.load(FORMATS / name).checks["robustness"].results[then["alternative"]["name"]]
    scores = [row["value"] for row in then["analyses"]["alternative_summary"]["rows"]]
    assert list(results.summary()["value"]) == pytest.approx(scores)
    assert then["alternative"]["name"] in rv.report.reopen(FORMATS / name).robustness().rendered.html


def test_periods_that_were_saved_without_ids_are_not_pooled(tmp_path):
    folder = shutil.copytree(FORMATS / "3/focus", tmp_path / "copy")
    assert "pooled" in rv.report.reopen(folder).periods().blocks[0].frame["condition"].iloc[-1]
    edit(folder, lambda stored: stored.update(ids=False))  # each period had then numbered its users by itself
    assert len(rv.report.reopen(folder).periods().blocks[0].frame) == 3


def test_format_2_keeps_its_advice_and_its_citations(tmp_path):
    rv.report.reopen(FORMATS / "2/focus").save(tmp_path, ids=True)
    assert any("where=" in advice.text for advice in page(tmp_path).select(".advice"))
    assert r"EASE (variant)~\cite{steck2019}, STEN~\cite{li2021}" in (tmp_path / "methods/methods.tex").read_text()


@pytest.mark.parametrize(("name", "shown"), [("2/grid", "DIN + CAPE"), ("2/beside", "Cosine SASRec (blocks=1) + RoPE")])
def test_a_grid_keeps_its_names_and_its_gain(name, shown):
    report = rv.report.reopen(FORMATS / name)
    gains = [row["difference"] for row in stored(FORMATS / name)["analyses"]["grid_means"]["rows"]]
    assert shown in repr(report.methods()) and report.claims()["difference"].item() == pytest.approx(gains[-1])


@pytest.mark.parametrize("release", "234")
def test_a_main_table_verifies(release):
    assert rv.verify(FORMATS / release / "across").startswith("Verified")


@pytest.mark.parametrize("release", "1234")
@pytest.mark.parametrize(("name", "metric"), [("export", "recall@10"), ("click_export", "auc")])
def test_an_exported_split_opens(release, name, metric):
    answers = pd.read_csv(FORMATS / release / name / "answers/test.csv", dtype=str)
    oracle = answers[["query", "user", "item"]].assign(score=answers.get("label", 1))
    assert rv.score(FORMATS / release / name, {"oracle": oracle}, complete=True).values("oracle", metric).mean() == 1

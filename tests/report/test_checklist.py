"""Each of the six questions has a planted fault that makes it a concern, and a sound study has none."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import compiled, evaluate

import receval_nb as rv
from receval_nb.results import published_scores

RIVALS, TUNING, TRAINING, SIZE, LEAKS, DATA = range(6)


def frame():
    """Users go round a ring of items."""
    users = np.random.default_rng(0).integers(300, size=4000)
    steps = pd.Series(users).groupby(users).cumcount()
    return pd.DataFrame({"user": users, "item": (users + steps) % 97, "timestamp": np.arange(4000)})


def concerns(*, models=(), focus="markov", simulated=False, protocol=None, **options):
    field = models or ["popularity", "markov", "ease"]
    data = rv.read_log(frame(), simulated=simulated)
    protocol = protocol or rv.NextItem(holdout="time", refit=True, cutoffs=[1])
    table = rv.Experiment(data, protocol, field, focus=focus, **options).report(shortcuts=False).checklist()
    return set(table.index[table["status"] == "concern"])


def test_a_sound_study_has_no_concern():
    assert concerns() == set()


@pytest.mark.parametrize(
    ("question", "fault"),
    [
        (RIVALS, {"models": ["popularity", "markov"]}),
        (
            TUNING,
            {
                "models": ["ease", {"model": "sequential_rules", "search": {"reach": [1, 2]}}],
                "focus": "sequential_rules",
                "trials": 2,
            },
        ),
        (SIZE, {"models": ["markov", "ease", "random"], "seeds": [0]}),
        (DATA, {"simulated": True}),
    ],
)
def test_a_planted_fault_is_a_concern(question, fault):
    assert concerns(**fault) == {question}


def test_a_network_that_its_limit_stopped_is_a_concern():
    pytest.importorskip("torch")
    assert concerns(models=["markov", "ease", {"model": "bpr", "preset": "small", "epochs": 1}], seeds=[0, 1]) == {
        TRAINING
    }


def test_without_a_focus_the_leader_s_test_counts_all_pairs(split):
    results = evaluate(split, ["popularity", "markov", "item_knn", "ease"])
    lead = results.lead().iloc[0]
    single = results.only([lead["model"], lead["rival"]]).compare(lead["rival"], "recall@10")["p"].item()
    assert lead["p"] == pytest.approx(min(6 * single, 1))


def test_a_rival_well_under_its_published_score_is_a_concern(split, monkeypatch):
    size = split.study.origin.steps[-1]
    real = replace(
        split,
        study=replace(
            split.study,
            origin=replace(split.study.origin, simulated=False),
            protocol={**split.study.protocol, "ties": "file"},
        ),
    )
    results = evaluate(real, ["markov", "ease", "popularity"])
    own = [results.values("popularity", metric).mean() for metric in ("recall@10", "ndcg@10")]
    for factor, status in ((1.1, "holds"), (1.12, "concern")):
        scores = [published_scores.Published("popularity", "", *(factor * score for score in own), "A paper")]
        monkeypatch.setattr(published_scores, "SCORES", {("Shop", size.users, size.items, size.events): scores})
        assert rv.Report(results).checklist()["status"][RIVALS] == status


def test_published_figures_are_found_under_any_spelling_and_none_is_dropped(small_report):
    table = rv.Report(small_report[0].results).published({"HR@10": {"Markov": 0.4, "SASRec": 0.5}}, "Theirs.").blocks[1]
    assert [[cell.text for cell in row][::2] for row in table.rows] == [["Markov", "0.4000"], ["SASRec", "0.5000"]]
    assert table.header[1] == "HR@10 here" and table.rows[1][1].text == "not run"


def test_the_author_decides_how_the_tables_look(split):
    results = evaluate(split, ["popularity", "markov", "random"], seeds=[0])
    paper = rv.across(
        {"A": results},
        focus="markov",
        digits=2,
        order=["markov"],
        labels={"markov": "Ours", "A": "Shop"},
        metrics="hr@10",
    )
    latex = paper.main_table().blocks[0].latex()
    body = latex.partition("midrule\n")[2].partition("\\bottomrule")[0]
    assert (
        body.startswith(r"Ours & \textbf{0.42} \\")
        and r"\label{tab:main}" in latex
        and "HR@10" in latex
        and "Shop" in latex
    )
    assert re.search(r"Random & 0\.\d\d \\\\", body) and "downarrow" in body  # one seed earns no mark
    groups = paper.slices("history_length", edges=[12], models=["markov", "popularity"])
    assert list(groups.blocks[0].frame["group"].unique()) == ["under 12", "12 or more"] and groups in paper.sections
    assert "gini@10" in set(paper.beyond_accuracy()["metric"])


def test_a_long_table_goes_on_over_pages(small_report, tmp_path):
    section = rv.Report(small_report[0].results).add("Long", pd.DataFrame({"row": range(150), "text": "words"}))
    log = compiled(tmp_path, [section.blocks[0].latex()])
    assert "Float too large" not in log and section.blocks[0].latex().count("continued") >= 2


def test_a_case_study_obeys_ids_and_a_redrawn_page_keeps_what_outcomes_cannot_give(world, tmp_path):
    data = rv.read_log(
        world.events.assign(
            user="person" + world.events["user"].astype(str), item="thing" + world.events["item"].astype(str)
        )
    )
    experiment = rv.Experiment(data, rv.NextItem(), ["popularity", "markov"])
    report = experiment.report(shortcuts=False)
    assert "person" in report.add(experiment.inspect()).rendered.html
    report.save(tmp_path / "first", ids=False)
    rv.report.reopen(tmp_path / "first").save(tmp_path / "again", ids=False, compact=True)
    for name in ("first", "again"):
        page = BeautifulSoup((tmp_path / name / "report.html").read_text(), "html.parser")
        assert "What each model made of one user" in page.text and not re.search(r"(person|thing)\d", page.text)
        assert len(page.select("#data img")) == 3 and (tmp_path / name / "figures/long_tail.pdf").exists()
    assert (
        "the tables and the finding" in rv.verify(tmp_path / "again")
        and not rv.Results.load(tmp_path / "again").longest_list
    )

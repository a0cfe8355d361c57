import getpass
import json
import socket

import pandas as pd
import pytest
from helpers import check_page, evaluate

import receval_nb as rv
from receval_nb.report.anonymise import scrub

ODD = "<b>a_b & $c$"


@pytest.fixture(scope="module")
def folder(split, tmp_path_factory):
    models = {"popularity": "popularity", ODD: "markov", "=1+m$_$x": "svd", "_" + "long" * 20: "random"}
    rv.Report(evaluate(split, models), split).save(folder := tmp_path_factory.mktemp("report"))
    return folder


def test_results_json_has_the_promised_shape(folder, split):
    stored = json.loads((folder / "results.json").read_text())
    assert stored["format"] == 5 and stored["protocol"]["ties"] == "shuffle"
    assert [stored["dataset"][key] for key in ("simulated", "users", "items")] == [
        True,
        split.train.n_users,
        split.train.n_items,
    ]
    assert list(stored["summary"][0]) == ["model", "metric", "value", "low", "high", "seeds"]
    assert list(stored["comparisons"][0])[:9] == [
        "model",
        "baseline",
        "metric",
        "difference",
        "low",
        "high",
        "p",
        "p_adjusted",
        "verdict",
    ]
    assert stored["provenance"]["fingerprint"] == split.fingerprint
    assert f"{ODD} beats the runner-up" in stored["finding"]


def test_names_stay_text_in_latex_and_spreadsheets(folder):
    assert r"\textless{}b\textgreater{}a\_b \& \$c\$ &" in (folder / "tables/scores_at_10.tex").read_text()
    assert {ODD, "'=1+m$_$x"} < set(pd.read_csv(folder / "tables/scores_at_10.csv")["model"])


def test_simulated_data_is_marked_on_the_page_and_each_table_and_figure(folder, split):
    assert 'class="banner">Simulated' in (folder / "report.html").read_text()
    assert all("simulated" in path.read_text().lower() for path in (folder / "tables").iterdir())
    report = rv.Report(evaluate(split, ["popularity", "markov"]), split)
    figures = [
        block.drawing
        for section in (report.significance(), report.curves(), report.data())
        for block in section.blocks
        if hasattr(block, "drawing")
    ]
    assert [figure.axes[0].get_title("right") for figure in figures] == ["SIMULATED DATA"] * 4


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (["popularity"], "Popularity has Recall@10"),
        (["markov", "random"], "Markov beats Random"),
        ({"a": "markov", "b": "markov"}, "a scores best, but is equivalent to b"),
    ],
)
def test_the_finding_follows_the_verdicts(split, models, words):
    assert words in repr(rv.Report(evaluate(split, models), margin=0.05).finding())


def test_a_lower_logloss_wins(click_split):
    results = evaluate(click_split, ["constant", "logistic"]).measured(primary="logloss")
    assert "Logistic beats Constant, with Logloss" in repr(rv.Report(results).finding())


def test_paths_and_names_are_kept_from_reviewers(monkeypatch, tmp_path):
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    monkeypatch.setattr(socket, "gethostname", lambda: "lab-7")
    assert (
        scrub("/srv/alice/log.csv by Alice on lab-7, 3/4 of https://a.org/b/c")
        == "path/to/log.csv by anonymous on anonymous, 3/4 of https://a.org/b/c"
    )


@pytest.mark.parametrize("width", [400, 1100])
def test_the_page_in_chromium(browser, folder, width):
    check_page(browser, folder / "report.html", width, figures=6, shows=ODD)


def test_a_model_is_set_against_its_best_rival_its_variants_and_published_scores(split):
    results = evaluate(
        split,
        {
            "mine": "markov",
            "mine (lite)": {"model": "popularity", "variant_of": "mine"},
            "knn": "item_knn",
            "random": "random",
        },
        focus="mine",
    )
    report, gap = rv.Report(results), results.compare("knn", "recall@10")["difference"].iloc[0]
    rivals, variants = report.focus("mine").blocks[0], report.parts().blocks[0]
    lead = report.finding().record["finding"]
    assert (
        "mine is better than all 2 rivals" in lead
        and "for the best, knn" in lead
        and f"difference is +{gap:.3f}" in lead
    )
    assert (list(rivals.frame["rival"]), list(variants.frame["rival"])) == (["knn", "random"], ["mine (lite)"])
    table = report.published({"ndcg@5": {"knn": 0.25, "absent": 0.5}}, "Not comparable.").blocks[1]
    assert table.frame[["model", "published"]].dropna().values.tolist() == [["knn", 0.25], ["absent", 0.5]]
    assert [(row[0].text, row[2].text) for row in table.rows] == [
        ("knn", "0.2500"),
        ("absent", "0.5000"),
        ("mine", "–"),
    ]
    assert report.training() is None

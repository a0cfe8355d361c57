"""The page as a reviewer meets it: the first screen, the fold, figures and names."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import evaluate
from matplotlib.colors import to_hex

import receval_nb as rv
from receval_nb.plot.style import _wrapped, look
from receval_nb.report.section import Figure

BACKBONES, ENCODINGS = ["din", "dien", "bst", "dmin", "sasrec"], ["none", "naive", "rope", "cope", "cape"]


class Noisy:
    """Popularity with noise: a cheap stand-in for any network."""

    def __init__(self, noise=1.0, encoding="", backbone=""):
        self.noise = noise + len(encoding + backbone) / 7 + ENCODINGS.index(encoding or "none")

    def fit(self, train, *, seed, validate):
        counts = np.log1p(np.bincount(train.items, minlength=train.n_items))
        self.scores = counts + np.random.default_rng(seed).normal(0, 0.1 * self.noise, len(counts))
        self.task = train.task
        validate(self)

    def score(self, queries):
        return self.scores[queries.items] if self.task == "click" else np.tile(self.scores, (len(queries), 1))


@pytest.fixture(scope="module")
def seventeen(data, split):
    models = {name: name for name in ("popularity", "markov", "item_knn", "friends", "ease")}
    names = ["bpr", "fpmc", "gru4rec", "bert4rec", "diffnet", "sasrec", "tisasrec", "sten"]
    names += [f"sten without {part}" for part in ("graph", "mutual", "self", "time")]
    models |= {name: Noisy(1 + i) for i, name in enumerate(names)}
    models |= {name: {"model": models[name], "variant_of": "sten"} for name in names[-4:]}
    return rv.Experiment(
        data, split.protocol, models, seeds=range(3), focus="sten", robustness=list(models)[:3], trials=0
    ).report()


@pytest.fixture(scope="module")
def grid(data, click_split):
    cells = {"model": "test_page:Noisy", "grid": {"backbone": BACKBONES, "encoding": ENCODINGS}}
    models = ["popularity", "logistic", cells]
    return rv.Experiment(data, click_split.protocol, models, seeds=range(2), robustness=models[:2]).report()


@pytest.fixture(scope="module")
def pages(seventeen, grid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    seventeen.save(folder / "seventeen")
    grid.save(folder / "grid")
    return folder


@pytest.mark.parametrize("name", ["seventeen", "grid"])
def test_the_first_screen_has_the_claim_and_every_concern_and_the_rest_is_folded(browser, pages, name):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((pages / name / "report.html").as_uri())
    statuses = page.locator("#finding .status").all_inner_texts()
    assert statuses[0] == "concern" and statuses == sorted(statuses, key=lambda status: status != "concern")
    box = page.locator("#finding dd").nth(statuses.count("concern") - 1).bounding_box()
    assert page.locator(".lead").first.bounding_box()["y"] < box["y"] < 800 - box["height"]
    assert page.locator("#finding .warnings").first.locator("li").count() <= 5
    assert len(page.inner_text("body").split()) < 1200 and "Banerjee" not in page.inner_text("body")
    page.click("nav a[href='#methods']")
    assert "Banerjee" in page.inner_text("body") and page.locator("nav").bounding_box()["y"] == 0
    page.emulate_media(media="print")
    assert "SHA-256" in page.inner_text("body")
    page.close()


def test_a_scrolled_table_keeps_the_model_s_name_on_a_phone(browser, pages):
    page = browser.new_page(viewport={"width": 400, "height": 800})
    page.goto((pages / "grid/report.html").as_uri())
    table = page.locator("#grid .scroll").first
    table.locator("table").evaluate("table => table.style.width = '900px'")
    assert table.evaluate("box => { box.scrollLeft = 500; return box.scrollLeft }") > 0
    assert table.locator("td").first.bounding_box()["x"] >= 0
    page.close()


def test_no_two_series_look_alike_and_no_panel_is_crowded(seventeen, grid):
    for report in (seventeen, grid):
        looks = [look(report.results, model) for model in report.results.models]
        assert len({(to_hex(each["color"]), each["marker"]) for each in looks}) == len(looks)
        for figure in (block for section in report.sections for block in section.blocks if isinstance(block, Figure)):
            for legend in figure.drawing.legends:
                drawn = [(to_hex(line.get_color()), line.get_marker()) for line in legend.legend_handles]
                assert len(set(drawn)) == len(drawn) <= 8
    assert len({to_hex(look(seventeen.results, model)["color"]) for model in seventeen.results.models}) == 17
    colours = {model: look(grid.results, model)["color"] for model in grid.results.models}
    assert {model for model in colours if colours[model] == colours["din + cape"]} == {f"{b} + cape" for b in BACKBONES}
    assert _wrapped("unweighted gAUC", 9) == "unweighted\ngAUC"


def test_each_table_holds_its_files_and_models_have_their_names_in_order_of_score(pages):
    soup = BeautifulSoup((pages / "seventeen/report.html").read_text(), "html.parser")
    links = soup.select("a[download]")
    assert len(links) == 2 * len(soup.select("table"))
    for link in links:
        assert (
            base64.b64decode(link["href"].partition(",")[2])
            == (pages / "seventeen/tables" / link["download"]).read_bytes()
        )
    rows = [
        [cell.get_text().split(" 0.")[0] for cell in row.select("td")]
        for row in soup.select("#scores table")[0].select("tbody tr")
    ]
    assert {"ItemKNN", "EASE", "sten without time"} < {row[0] for row in rows}
    scores = [float(row[1].split()[0]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert "item_knn" in set(pd.read_csv(pages / "seventeen/tables/scores_at_10.csv")["model"])


def test_a_pair_has_one_sign_and_one_holm_p(seventeen):
    (rivals,) = seventeen.focus("sten").blocks
    against = seventeen.significance().blocks[0]
    assert "sten" not in [row[0].text for row in against.rows]
    assert f"difference is {rivals.rows[0][1].text} (" in seventeen.finding().record["finding"]


def test_the_opening_says_what_was_not_tried_and_what_could_not_be_seen(seventeen, grid, split):
    assert "not tested" in seventeen.robustness().answer
    close = rv.Report(evaluate(split, {"a": Noisy(3), "b": Noisy(3.1)}, seeds=range(3)), baseline="a")
    assert re.search(r"it rules out only a gain over [\d.]+ and a loss over", close.checklist()["answer"][3])
    opening = grid.finding().record["finding"]
    assert "the position encoding CAPE" in opening and "5 backbones. The difference is −0." in opening
    assert "no encoding" in opening and "learned position" in opening
    assert grid.finding().blocks[-1].name == "differences"
    assert "on a single backbone" in grid.power().answer  # and not on the mean
    assert "gAUC by clicks" not in set(grid.robustness().blocks[0].frame["protocol"])  # it equals that by rows


def test_methods_and_provenance_say_what_ran(tmp_path):
    lines = [" ".join(map(str, [user, *(np.arange(8) + user) % 12 + 100])) for user in range(40)]
    (tmp_path / "log.txt").write_text("\n".join(lines))
    network = {"model": "gru4rec", "preset": "small", "length": 3, "epochs": 1, "width": 4, "threads": 1}
    experiment = rv.Experiment(
        rv.read_log(tmp_path / "log.txt"),
        rv.NextItem(holdout="last", context=6),
        ["markov", network | {"name": "net"}],
        seeds=[0],
    )
    report = experiment.report()
    methods = repr(report.methods())
    assert re.search("net had width 4, up to 1 epochs? with the loss sampled softmax, and the last 3 events", methods)
    assert "The models are Markov, with no seed; and net" in methods
    assert "has no times" in methods and "random order" not in methods
    assert re.search(rf"revision .*\npip install '.\[neural\]' numpy=={np.__version__}", repr(report.provenance()))


def test_characters_that_cannot_be_set_or_drawn_are_named(split, tmp_path):
    with pytest.warns(rv.DataWarning) as said:
        rv.Report(evaluate(split, {"ours \U00013000": "markov"})).save(tmp_path)
    assert [str(each.message).split(" \U00013000")[0] for each in said] == [
        "pdflatex cannot set",
        "The figures' fonts lack",
    ]
    assert "ours [U+13000]" in (tmp_path / "tables/scores_at_10.tex").read_text()
    assert "\U00013000" in json.loads((tmp_path / "results.json").read_text())["finding"]


def test_the_p_of_a_focus_that_trails_is_called_corrected(split):
    report = rv.Report(evaluate(split, ["popularity", "markov", "item_knn"]))
    report.focus("popularity")
    assert "worse than its best rival, Markov" in (said := report.finding().record["finding"])
    assert "98.3% interval" in said and "corrected for multiple tests" in said

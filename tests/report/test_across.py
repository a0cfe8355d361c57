"""The main table and its conclusion, over several datasets."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import check_page, compiled, evaluate

import receval_nb as rv
from receval_nb.cli import main

RELEASED = Path(__file__).parents[1] / "released/formats/1"
ODD = "ours (λ=0.1) & <b>"
USERS = 200


def scored(hits, **options):
    """Lists of one item. For each model and seed, the first `n` users get theirs right."""
    truth = pd.DataFrame({"user": range(USERS), "item": "right"})
    runs = {
        model: [truth.assign(item=np.where(np.arange(USERS) < n, "right", "wrong"), rank=1) for n in seeds]
        for model, seeds in hits.items()
    }
    fixed = [model for model, seeds in hits.items() if len(seeds) == 1]
    return rv.score(truth, runs, cutoffs=[1], metric="recall@1", deterministic=fixed, **options)


@pytest.fixture(scope="module")
def by_hand():
    mine = [98, 99, 100, 101, 102]
    won = scored({"mine": mine, "a": [50], "b": [20], "mine (lite)": [60]})
    return {
        "Won": won.copy_with(runs=[replace(run, variant_of="mine" * (run.model == "mine (lite)")) for run in won.runs]),
        "Lost": scored({"mine": mine, "a": [160], "b": [20]}),
        "Open": scored({"mine": mine, "a": [101]}, simulated=True),
    }


def test_the_table_has_the_numbers_of_hand_work(by_hand):
    table = rv.across(by_hand, focus="mine").table("recall@1")
    assert list(table) == ["dataset", "model", "metric", "value", "sd", "low", "high", "seeds", "verdict"]
    mine = table[table["model"] == "mine"]
    assert list(mine["verdict"]) == ["better", "worse", "inconclusive"]
    assert np.allclose(mine["value"], 0.5) and np.allclose(mine["sd"], np.sqrt(2.5) / USERS)
    assert list(table.loc[table["model"] == "a", "verdict"]) == ["worse", "better", "inconclusive"]
    assert table.loc[table["model"] == "a", "sd"].isna().all()


def test_the_main_table_marks_the_best_the_second_the_gain_and_what_is_missing(by_hand, tmp_path):
    rv.across(by_hand, focus="mine", metrics=["recall@1"]).save(tmp_path)
    text = (tmp_path / "tables/main.tex").read_text()
    rows = {line.split(" & ")[0]: line.removesuffix(r" \\").split(" & ")[1:] for line in text.splitlines()}
    assert rows["Gain"] == [r"+100.0\%", r"$-$37.5\%", r"$-$1.0\%"]
    assert rows["mine"][:2] == [r"\textbf{0.500}*{\tiny$\pm$0.008}", r"\underline{0.500}{\tiny$\pm$0.008}"]
    assert rows["a"][:2] == [r"\underline{0.250}$\downarrow$", r"\textbf{0.800}$\uparrow$"] and rows["b"][2] == "--"
    assert (
        "mine (lite)" not in rows
        and r"mine (lite) & \underline{0.300}$\downarrow$" in (tmp_path / "tables/ablations.tex").read_text()
    )
    stored = json.loads((tmp_path / "results.json").read_text())
    assert [row["verdict"] for row in stored["across"]["claims"]] == ["better", "worse", "inconclusive"]
    assert "Lost (to a)" in stored["finding"] and "Open (simulated)" in stored["finding"]
    assert "Missing: mine (lite) on Lost; b and mine (lite) on Open" in stored["warnings"][0]
    assert list(pd.read_csv(tmp_path / "tables/main.csv").groupby("dataset")["simulated"].all()) == [False, True, False]
    assert "by hash" in rv.verify(tmp_path)


def test_a_lower_logloss_is_the_best_and_a_gain(click_split):
    paper = rv.across({"A": evaluate(click_split, ["constant", "logistic"])}, focus="logistic", metrics="logloss")
    (table,) = paper.main_table().blocks
    assert [row[1].kind for row in table.rows[:2]] == ["second", "best"] and table.rows[2][1].text.startswith("+")


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    models = {"popularity": "popularity", "sequential_rules": "sequential_rules", "svd": "svd", ODD: "random"}
    for seed, name in enumerate(("Amazon Beauty", "Ciao", "Yelp 2019")):
        data = rv.read_log(rv.simulate(seed=seed).events[["user", "item", "timestamp"]], name=name)
        protocol = rv.NextItem(negatives=20 if seed == 2 else None)
        rv.Experiment(data, protocol, models, focus="svd").report().save(folder / str(seed))
    done = CliRunner().invoke(main, ["compare", *map(str, sorted(folder.iterdir())), "--out", str(folder / "paper")])
    assert done.exit_code == 0, done.output
    return folder


def test_the_main_table_equals_each_dataset_s_results(three):
    table = pd.read_csv(three / "paper/tables/main.csv").set_index(["dataset", "model", "metric"])
    latex = (three / "paper/tables/main.tex").read_text()
    sizes = pd.read_csv(three / "paper/tables/datasets.csv").set_index("dataset")
    assert len(table) == 3 * 4 * 2
    for (dataset, model, metric), row in table.iterrows():
        stored = json.loads((three / str(list(sizes.index).index(dataset)) / "results.json").read_text())
        own = next(each for each in stored["summary"] if (each["model"], each["metric"]) == (model, metric))
        assert [row[key] for key in ("value", "low", "high")] == pytest.approx(
            [own[key] for key in ("value", "low", "high")]
        )
        assert any(f"{own['value']:.{places}f}" in latex for places in (3, 4))
        size = stored["dataset"]
        assert sizes.loc[dataset, "density"] == pytest.approx(size["events"] / size["users"] / size["items"])
    assert "sampled Recall@10" in latex and "protocols differ in the number of negatives" in latex


def test_every_table_compiles_and_fits_a_two_column_page(three):
    body = [rf"\input{{tables/{path.name}}}\clearpage" for path in (three / "paper").glob("tables/*.tex")]
    assert len(body) == 8 and not re.findall(r"Overfull \\hbox.*|Missing character", compiled(three / "paper", body))


@pytest.mark.parametrize("width", [400, 1280])
def test_the_page_in_chromium(browser, three, width):
    check_page(
        browser, three / "paper/report.html", width, figures=len(list(three.glob("paper/figures/*.png"))), shows=ODD
    )


def test_a_score_is_drawn_against_an_option_from_a_grid_and_from_tuning(data, split, tmp_path):
    grid = evaluate(split, [{"model": "svd", "grid": {"factors": [2, 8, 32]}}], seeds=[0])
    searched = {"model": "svd", "search": {"factors": {"low": 2, "high": 30}}}
    tuned = rv.Experiment(data, split.protocol, ["popularity", searched], seeds=[0], trials=4)
    tuned.report().save(tmp_path)
    paper = rv.across({"Grid": grid, "Tuned": tmp_path})
    table = paper.options()
    tested = table[table["part"] == "test"]
    assert list(tested["setting"]) == [2, 8, 32] and list(tested["value"]) == list(grid.summary("recall@10")["value"])
    assert table.loc[table["part"] == "validation", "value"].max() == pytest.approx(
        tuned.tuning.trials["validation"].max()
    )
    assert [block.drawing.axes[0].get_xlabel() for block in paper.sections[-3].blocks] == ["factors"] * 2


def test_format_1_folders_are_compared(tmp_path):
    paper = rv.across({name: RELEASED / name for name in ("focus", "ranking", "grid", "click")}, focus="cape")
    paper.save(tmp_path)
    stored = json.loads((RELEASED / "grid/results.json").read_text())
    gain = stored["analyses"]["grid_means"]["rows"][0]["difference"]
    assert list(paper.claims()["difference"]) == [pytest.approx(gain)]
    assert {"main.tex", "main_click.tex"} < {path.name for path in (tmp_path / "tables").iterdir()}


@pytest.mark.parametrize("name", ["ranking", "grid", "click"])
def test_format_1_folders_are_drawn_again(name, tmp_path):
    done = CliRunner().invoke(main, ["redraw", str(RELEASED / name), "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    old, new = (json.loads((folder / "results.json").read_text()) for folder in (RELEASED / name, tmp_path))
    assert [row["value"] for row in new["summary"]] == pytest.approx([row["value"] for row in old["summary"]])
    assert "and comparisons" in rv.verify(tmp_path)


def test_outcomes_without_ids_hold_none_and_verify(tmp_path):
    events = rv.simulate().events[["user", "item", "timestamp"]].astype({"user": "str", "item": "str"})
    events = events.assign(user="secret" + events["user"], item="secret" + events["item"])
    titles = pd.DataFrame({"item": events["item"].unique()}).assign(title="secret title")
    experiment = rv.Experiment(
        rv.read_log(events, items=titles),
        rv.NextItem(),
        ["popularity", "markov"],
        robustness=["all"],
        protocols={"shown": {"hide_seen": False}},
    )
    report = experiment.report()
    report.slices({"parity": pd.Series({user: len(user) % 2 for user in events["user"]})})
    for ids in (True, False):
        report.save(folder := tmp_path / str(ids), ids=ids)
        texts = [pd.read_parquet(path).to_csv() for path in folder.rglob("*.parquet") if "run_" not in path.name]
        texts += [path.read_text() for path in folder.rglob("*") if path.suffix in (".json", ".csv", ".tex")]
        assert any("secret" in text for text in texts) == ids and rv.verify(folder)
    assert rv.report.reopen(folder).results.summary().equals(experiment.results.summary())


def test_bad_input_names_its_remedy(by_hand, tmp_path):
    shutil.copytree(RELEASED / "ranking", tmp_path / "bare", ignore=shutil.ignore_patterns("outcomes"))
    cases = {
        "nothing to compare": lambda: rv.across({}),
        "Did you mean 'mine'": lambda: rv.across(by_hand, focus="mien"),
        "Did you mean 'recall'": lambda: rv.across(by_hand, metrics="recal@1"),
        "holds no stored outcomes": lambda: rv.across([tmp_path / "bare"]),
        "Name each": lambda: rv.across(list(by_hand.values())),
        "not a int": lambda: rv.across({"A": 3}),
    }
    for words, call in cases.items():
        with pytest.raises(rv.InputError, match=words):
            call()


def test_one_dataset_s_report_and_a_main_table_have_the_same_methods(by_hand):
    one, several = rv.Report(by_hand["Won"]), rv.across(by_hand, focus="mine")
    one.focus("mine")
    assert one.claims().iloc[0][1:].equals(several.claims().iloc[0][1:])
    assert one.table().iloc[:, 1:].equals(several.table().query("dataset == 'Won'").iloc[:, 1:])
    assert several.add("Mine", "A sentence.") in several.sections
    with pytest.raises(rv.InputError, match="several datasets"):
        several.scores()


def test_the_methods_for_several_datasets_say_once_what_they_share(world, tmp_path):
    studies = {}
    for name, share in (("Early", 0.3), ("Late", 0.1)):
        split = rv.NextItem(test_share=share).split(rv.read_log(world.events, name=name))
        studies[name] = evaluate(split, ["popularity", "recent_popularity"], trials=2, search="default")
    rv.across(studies).save(tmp_path)
    paragraphs = (tmp_path / "methods/methods.tex").read_text().split("\n\n")

    assert sum("Banerjee" in paragraph for paragraph in paragraphs) == 1
    for name, results in studies.items():
        test_from = str(results.study.summary[-1]["first"])[:10]
        assert any(paragraph.startswith(f"On {name}: ") and test_from in paragraph for paragraph in paragraphs)
    assert any("Validation chose" in paragraph for paragraph in paragraphs)


def test_the_index_s_interval_includes_zero_where_the_correction_takes_the_verdict_away(tmp_path):
    # Against "a", 0 of 200 users gain and 5 lose: p is about 0.04 alone, and three times that after correction.
    results = scored({"mine": [100], "a": [105], "b": [100], "c": [100]}, focus="mine")
    assert results.claim()["high"].item() < 0
    rv.across({"A": results}).save(tmp_path)
    shown = pd.read_csv(tmp_path / "tables/claims.csv").iloc[0]
    assert shown["verdict"] == "inconclusive"
    assert shown["low"] < 0 < shown["high"]
    assert shown["level"] == pytest.approx(1 - 0.05 / 3)


def test_a_column_that_beats_its_reference_is_not_said_to_beat_its_equals(tmp_path):
    hits = {"naive": [50], "none": [20], "rope": [99], "cape": [100]}
    results = scored({f"net + {column}": seeds for column, seeds in hits.items()})
    results = results.copy_with(cells={f"net + {column}": ("net", column) for column in hits}, focus="cape")
    rv.across({"A": rv.Report(results, baseline="naive")}).save(tmp_path)
    won, others = json.loads((tmp_path / "results.json").read_text())["finding"].split(". ")[:2]
    assert "beats learned position" in won
    assert "RoPE" in others
    assert "no encoding" not in others


def test_published_scores_stand_beside_ours_on_each_dataset_that_cites_them(by_hand, tmp_path):
    cited = {"Lost": {"recall@1": {"A": 0.7, "b": 0.15}}, "Open": {"recall@1": {"a": 0.6, "b": 0.25, "c": 0.3}}}
    for name, results in by_hand.items():
        report = rv.Report(results)
        report.published(cited.get(name, {}), "From their Table 2.")
        report.save(tmp_path / name)
    paper = rv.across({name: tmp_path / name for name in by_hand}, focus="mine", digits=3)
    text, table = next(each for each in paper.sections if each.id == "beside_published").blocks
    assert text == "From their Table 2."
    assert [name for name, _ in table.groups[1:]] == ["Lost, Recall@1", "Open (simulated), Recall@1"]
    assert [[cell.text for cell in row] for row in table.rows] == [
        ["a", "0.800", "0.7000", "0.505", "0.6000"],
        ["b", "0.100", "0.1500", "–", "0.2500"],
        ["mine", "0.500", "–", "0.500", "–"],
        ["c", "–", "–", "–", "0.3000"],
    ]
    paper.save(tmp_path / "paper")
    assert list(pd.read_csv(tmp_path / "paper/tables/published.csv")["published"].dropna()) == [
        0.7,
        0.15,
        0.6,
        0.25,
        0.3,
    ]
    assert "beside_published" not in [each.id for each in rv.across(by_hand).sections]

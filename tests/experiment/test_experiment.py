"""`Experiment`, the report's sections, and what exploring shows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, Noise, check_page, evaluate, log, unfiltered
from matplotlib.figure import Figure

import receval_nb as rv
from receval_nb.metrics import definitions
from receval_nb.models.counting import Markov

FORMAT_1 = Path(__file__).parents[1] / "released/formats/1"
ODD = "<b>a_b & $c$"


class Counted(Markov):
    def fit(self, train, *, seed, validate):
        print("fitted")
        super().fit(train, seed=seed, validate=validate)


class Fussy(Noise):
    def fit(self, train, *, seed, validate):
        super().fit(train, seed={0: 0, 2: 2}[seed], validate=validate)


def test_one_fit_serves_the_scores_and_every_check_and_no_property_trains(data, capsys):
    checks = {"protocols": {"shown": {"hide_seen": False}}, "placebo_kinds": ["order", "gaps"]}
    experiment = rv.Experiment(
        data, rv.NextItem(holdout="last"), ["popularity", Counted()], robustness="all", placebos="all", **checks
    )
    for name in ("results", "tuning", "robustness", "placebos", "convergence", "periods"):
        with pytest.raises(rv.InputError, match=r"run\(\) first"):
            getattr(experiment, name)
    assert "fitted" not in capsys.readouterr().out

    results = experiment.run()
    experiment.model("Counted"), experiment.inspect(), experiment.report().sections
    assert capsys.readouterr().out.count("fitted") == 1
    assert results.summary().equals(
        evaluate(experiment.split, {"popularity": "popularity", "Counted": "markov"}).summary()
    )
    assert (len(experiment.placebos.summary()), len(experiment.robustness.summary())) == (4, 4)


def test_each_run_takes_the_models_as_they_then_are():
    model = Fixed({"c": 1})
    experiment = rv.Experiment(log("u: a b c; v: d"), unfiltered(cutoffs=[1]), [model])
    assert experiment.run().summary()["value"][0] == 1
    model.scores = {"d": 1}
    assert experiment.run().summary()["value"][0] == experiment.report().results.summary()["value"][0] == 0


def test_the_report_has_the_focus_the_checks_and_the_tuning(data):
    pytest.importorskip("optuna")
    models = ["markov", {"model": "svd", "search": {"factors": [2, 8]}}]
    experiment = rv.Experiment(
        data,
        rv.NextItem(holdout="last"),
        models,
        seeds=[0],
        focus="svd",
        trials=2,
        placebos=["svd"],
        robustness="markov",
    )
    assert {"focus", "robustness", "placebos", "tuning"} < {section.id for section in experiment.report().sections}
    assert experiment.model("svd").factors == experiment.tuning.chosen["svd"]["factors"]


def test_inspect_shows_the_history_the_target_and_each_model_s_list():
    data = log("u: a b c; v: d e f g h")
    models = {"right": Fixed({"c": 9, "d": 5, "e": 4}), "wrong": Fixed({"d": 9, "a": 8, "e": 7, "c": 6})}
    seen = rv.Experiment(data, unfiltered(), models).inspect("u", k=2)
    assert list(seen.history["item"]) == ["a", "b"] and list(seen.targets["item"]) == ["c"]
    assert seen.models[["model", "rank", "candidates", "top"]].values.tolist() == [
        ["right", 1, 6, ["c", "d"]],
        ["wrong", 3, 6, ["d", "e"]],  # a is hidden, since u has seen it
    ]
    with pytest.raises(rv.InputError, match="'w' has no test query. Choose one that has, such as 'u'"):
        rv.Experiment(data, unfiltered(), models).inspect("w")


def test_inspect_keeps_titles_with_commas_apart():
    titles = pd.DataFrame({"item": list("abcde"), "title": [f"{name}, The" for name in "abcde"]})
    seen = rv.Experiment(log("u: a b c; v: d e", items=titles), unfiltered(), [Fixed({"c": 2, "d": 1})]).inspect(
        "u", k=2
    )
    assert "c, The<br>d, The" in seen._repr_html_() and "c, The • d, The" in repr(seen)


def test_inspect_gives_each_click_row_s_score(data):
    experiment = rv.Experiment(data, rv.Click(holdout="last"), {ODD: "constant", "popularity": "popularity"})
    seen = experiment.inspect(7)
    assert sorted(seen.targets["label"]) == [0, 1] and list(seen.models["score"][:2]) == [0.5, 0.5]
    assert "<b>" not in seen._repr_html_() and "(simulated)" in repr(seen)


def test_a_split_gives_its_events_with_their_part():
    events = unfiltered().split(log("u: a b c d")).events
    assert events[["item", "part"]].values.tolist() == [
        ["a", "train"],
        ["b", "train"],
        ["c", "validation"],
        ["d", "test"],
    ]


def test_only_variant_of_makes_an_ablation(split):
    models = [
        {"model": "popularity", "name": "m"},
        "markov",
        {"model": "random", "name": "m (noise)"},
        {"model": "random", "name": "m without sense"},
        {"model": Fixed({}), "name": "flat", "variant_of": "m"},
        {"model": "svd", "name": "m too", "variant_of": "markov"},
    ]
    report = rv.Report(evaluate(split, models, seeds=[0]))
    rivals, variants = report.focus("m").blocks[0].frame, report.parts().blocks[0].frame
    assert set(rivals["rival"]) == {"markov", "m (noise)", "m without sense", "m too"} and list(variants["rival"]) == [
        "flat"
    ]
    with pytest.raises(rv.InputError, match="variant_of of svd cannot be 'markof'. Did you mean 'markov'"):
        evaluate(split, ["markov", {"model": "svd", "variant_of": "markof"}])


def test_a_focus_that_is_not_among_the_models_is_refused(split):
    with pytest.raises(rv.InputError, match="'markof' is not among.*Did you mean 'markov'"):
        rv.Report(evaluate(split, ["popularity", "markov"])).focus("markof")
    with pytest.raises(rv.InputError, match="Did you mean 'Counted'"):
        rv.Experiment(None, split, [Counted()], focus="counted")


def test_the_order_of_a_report_s_calls_changes_nothing(split):
    results = evaluate(split, ["popularity", "markov", "item_knn"])
    early, late = rv.Report(results), rv.Report(results)
    early.power(), early.slices(), early.finding(), early.focus("item_knn")
    late.focus("item_knn")
    assert [section.rendered for section in early.sections] == [section.rendered for section in late.sections]


def test_a_user_s_own_section(split, tmp_path, browser):
    report = rv.Report(evaluate(split, ["popularity"]))
    axes = Figure().add_subplot()
    frame = pd.DataFrame({"=SUM(1)": [1 / 3, np.nan], ODD: ["@x", "y"]}, index=pd.Index(["p", "q"], name="key"))
    report.add(f"../{ODD}", "An earlier draft.")
    report.add(f"../{ODD}", f"{ODD} in {tmp_path}/log.csv", (axes, "My caption."), frame)
    report.save(tmp_path)
    assert rv.verify(tmp_path) and (tmp_path / "figures/own_1_b_a_b_c_2.pdf").is_file()
    assert (tmp_path / "tables/own_1_b_a_b_c_3.csv").read_text().splitlines()[:2] == [
        f"key,'=SUM(1),{ODD},simulated",
        "p,0.3333333333333333,'@x,True",
    ]
    text = check_page(browser, tmp_path / "report.html", 400, figures=6, shows=f"{ODD} in ")
    assert "My caption." in text and "0.3333" in text and "earlier draft" not in text and str(tmp_path) not in text
    with pytest.raises(rv.InputError, match="cannot show a dict"):
        report.add("Mine", {})


def test_old_runs_keep_their_own_provenance(tmp_path, monkeypatch, split):
    then = json.loads((FORMAT_1 / "focus/results.json").read_text())["provenance"]
    now = rv.Report(rv.Results.load(FORMAT_1 / "focus")).provenance().record["provenance"]
    assert all(now[key] == then[key] for key in ("scoring_code", "model_code", "versions", "fingerprint"))

    rv.Report(evaluate(split, ["markov"])).save(tmp_path)
    then = json.loads((tmp_path / "results.json").read_text())["provenance"]
    monkeypatch.setattr("platform.python_version", lambda: "4.0")
    assert rv.Report(rv.Results.load(tmp_path)).provenance().record["provenance"] == then


def test_a_new_metric_leaves_stored_reports_and_runs_alone(split, data, tmp_path, monkeypatch):
    rv.Report(evaluate(split, ["markov"], cache=tmp_path / "cache")).save(tmp_path / "report")
    half = definitions.Metric(
        "half", "Half", "ranking", lambda asked: (np.bincount(asked.users) / 2, np.bincount(asked.users))
    )
    monkeypatch.setattr(definitions, "METRICS", (*definitions.METRICS, half))
    assert rv.verify(tmp_path / "report") and rv.verify(FORMAT_1 / "ranking")
    results = evaluate(rv.NextItem(holdout="last").split(data), ["markov"], cache=tmp_path / "cache")
    assert results.runs[0].cached and "Half@10" in rv.Report(results).scores().blocks[0].header
    assert rv.Results.load(FORMAT_1 / "ranking").summary("half@3")["value"][0] == 0.5


def test_a_failing_model_stops_no_other_and_gets_no_verdict(data, tmp_path):
    experiment = rv.Experiment(
        data, rv.NextItem(holdout="last"), [Fussy(), "popularity", "markov"], seeds=[0, 1, 2], placebos="all"
    )
    said = "Fussy, seed 1, failed: KeyError: 1. It is left out of every score and verdict."
    with pytest.warns(rv.DataWarning, match=said):
        report = experiment.report(baseline="Fussy")
    assert report.results.models == ["popularity", "markov"] and report.finding().blocks[0].lines == [said]
    report.save(tmp_path, ids=True)
    assert rv.verify(tmp_path) and rv.Results.load(tmp_path).warnings[0] == said
    with pytest.raises(rv.InputError, match="Fussy, seed 1, failed"):
        report.results.require_complete()


def test_a_model_that_fails_under_one_check_keeps_its_score(data):
    class Wide(Markov):
        def score(self, queries):
            assert queries.candidates is None, "no candidates"
            return super().score(queries)

    protocols = {"sampled": {"negatives": 10}}
    experiment = rv.Experiment(
        data, rv.NextItem(holdout="last"), ["popularity", Wide()], robustness="all", protocols=protocols
    )
    with pytest.warns(rv.DataWarning, match="failed under sampled"):
        report = experiment.report()
    assert "Wide" in report.results.models and experiment.robustness.results["sampled"].models == ["popularity"]
    assert "It is left out of that check." in report.finding().blocks[0].lines[0]


def test_a_strict_run_raises_after_storing_the_rest(split, tmp_path):
    with pytest.raises(KeyError) as caught:
        evaluate(split, [Fussy(), "markov"], seeds=[0, 1, 2], cache=tmp_path)
    assert "'Fussy', under seed 1" in caught.value.__notes__[0]
    assert all(run.cached for run in evaluate(split, [Fussy(), "markov"], seeds=[0, 2], cache=tmp_path).runs)


@pytest.mark.parametrize("ids", [True, False])
def test_today_s_seeds_join_yesterday_s(split, tmp_path, ids):
    rv.Report(evaluate(split, ["popularity", "svd"], seeds=[0, 1])).save(tmp_path, ids=ids)
    yesterday = rv.Results.load(tmp_path)
    merged = yesterday.merge(evaluate(split, ["popularity", "svd"], seeds=[2, 1]))
    assert merged.summary().equals(evaluate(split, ["popularity", "svd"], seeds=[0, 1, 2]).summary())
    with pytest.raises(rv.InputError, match="svd, but its settings, code or scores differ"):
        yesterday.merge(evaluate(split, {"svd": {"model": "svd", "factors": 3}}, seeds=[2]))

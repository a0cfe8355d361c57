"""Who is a rival, when there is a claim, and that one comparison has one verdict everywhere."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate
from scipy.stats import ttest_rel

import receval_nb as rv
from receval_nb.checks.periods import POOLED

USERS = 200
TRUTH = pd.DataFrame({"user": range(USERS), "item": "right"})


class TooLarge(Fixed):
    def fit(self, train, *, seed, validate):
        raise MemoryError


def hitting(n):
    """Lists of one item, which the first `n` users get right."""
    return TRUTH.assign(item=np.where(np.arange(USERS) < n, "right", "wrong"), rank=1)


def scored(lists, deterministic=None, focus=""):
    fixed = list(lists) if deterministic is None else deterministic
    return rv.score(TRUTH, lists, cutoffs=[1], deterministic=fixed, focus=focus)


def main_row(report, name):
    return next(line for line in report.main_table().blocks[0].latex().splitlines() if line.startswith(name))


def test_a_model_that_is_named_like_the_focus_is_its_rival():
    results = scored({"EASE": hitting(100), "EASE (tuned)": hitting(150), "other": hitting(20)})
    assert results.claim("EASE")[["rival", "verdict"]].values.tolist() == [["EASE (tuned)", "worse"]]
    assert rv.across({"A": results}, focus="EASE").claims()["verdict"].item() == "worse"


def test_a_cell_of_the_focus_s_own_grid_is_its_rival(split):
    results = evaluate(split, ["popularity", "ease", {"model": "ease", "grid": {"recency": [0.4, 0.5]}}])
    assert results.claim("ease")["rivals"].item() == 3


@pytest.mark.filterwarnings("ignore:.*failed")
@pytest.mark.parametrize(("variant_of", "verdict"), [("", "undefined"), ("markov", "better")])
def test_a_failed_rival_ends_the_claim_and_a_failed_ablation_does_not(split, variant_of, verdict, tmp_path):
    models = ["popularity", "markov", {"model": TooLarge({}), "name": "huge", "variant_of": variant_of}]
    rv.Experiment(None, split, models, focus="markov").report().save(tmp_path)
    paper = rv.across({"A": tmp_path})

    assert rv.Results.load(tmp_path).claim("markov")["verdict"].item() == paper.claims()["verdict"].item() == verdict
    assert ("*" in main_row(paper, "Markov")) == ("%" in main_row(paper, "Gain")) == (verdict == "better")
    assert ("no claim" in json.loads((tmp_path / "results.json").read_text())["finding"]) == (verdict == "undefined")


@pytest.mark.parametrize("seeds", [[hitting(150)], [hitting(150)] * 2], ids=["one file", "one file twice"])
@pytest.mark.filterwarnings("ignore:.*not two seeds")
def test_one_seed_of_a_random_model_gets_no_verdict_anywhere(seeds):
    results = scored({"mine": seeds, "base": hitting(50)}, deterministic=["base"])
    halves = pd.Series(np.arange(USERS) % 2)
    by_group = results.by(halves, "base").query("model == 'mine'")
    for table in (results.compare("base"), results.claim("mine"), results.claim("base"), by_group):
        assert set(table["verdict"]) == {"undefined"} and table["p"].isna().all()
        assert list(table["difference"].abs()) == pytest.approx([0.5] * len(table))
    assert "p <" not in repr(rv.Report(results).finding())


def test_a_rival_with_one_seed_leaves_a_win_open_and_a_loss_standing():
    results = scored({"mine": hitting(100), "weak": hitting(80), "once": hitting(10)}, deterministic=["mine", "weak"])
    assert results.claim("mine")[["rival", "verdict"]].values.tolist() == [["once", "undefined"]]
    assert results.claim("weak")[["rival", "verdict"]].values.tolist() == [["mine", "worse"]]


class Skilled(Fixed):
    """It knows the answer for a share of the users, which depends on the encoding."""

    def __init__(self, encoding):
        self.known = {"none": 0, "rope": 3, "cape": 8}[encoding]

    def fit(self, train, *, seed, validate):
        self.right = train.item_ids.get_loc("right")

    def score(self, queries):
        scores = np.zeros((len(queries), queries.n_items))
        scores[:, self.right] = np.where(queries.users < self.known, 1, -1)
        return scores


@pytest.mark.parametrize(("focus", "family"), [("", 2), ("cape", 1)])
def test_a_column_has_one_p_in_its_report_and_in_the_main_table(focus, family, tmp_path):
    events = pd.DataFrame([(user, item) for user in range(USERS) for item in (*"abcd", "right")])
    data = rv.read_log(events.set_axis(["user", "item"], axis=1).assign(timestamp=range(len(events))))
    grid = {"model": "test_verdicts:Skilled", "grid": {"encoding": ["none", "rope", "cape"]}}
    protocol = rv.NextItem(holdout="last", hide_seen=False, cutoffs=[1])
    rv.Experiment(data, protocol, [grid], focus=focus).report().save(tmp_path)
    single = ttest_rel((np.arange(USERS) < 8) * 1, np.zeros(USERS)).pvalue

    on_page = re.search(r"p = ([\d.]+)", json.loads((tmp_path / "results.json").read_text())["finding"])[1]
    assert float(on_page) == round(family * single, 3)
    for options in ({}, {"focus": "cape"}):
        assert rv.across({"A": tmp_path}, **options).claims()["p"].item() == pytest.approx(family * single)


def test_where_the_focus_beats_every_rival_no_table_calls_one_inconclusive():
    def lists(start, stop):
        return TRUTH.assign(
            item=np.where((np.arange(USERS) >= start) & (np.arange(USERS) < stop), "right", "no"), rank=1
        )

    results = scored({"mine": lists(0, 100)} | {f"r{n}": lists(20 + n, 108 + n) for n in range(4)}, focus="mine")
    (report := rv.Report(results)).focus("mine")
    assert set(results.compare("mine", "recall@1")["verdict"]) == {"inconclusive"}  # after Holm's correction
    assert set(report.focus("mine").blocks[0].frame["verdict"]) == {"better"}
    assert list(report.table("recall@1")["verdict"]) == ["better", *["worse"] * 4]


@pytest.mark.parametrize(("key", "metric"), [("NDCG@1", "ndcg@1"), ("hr@1", "hit@1"), ("hit@1", "HR@1")])
def test_a_margin_counts_under_any_spelling_of_its_metric(key, metric):
    results = scored({"a": hitting(100), "b": hitting(101)})
    for table in (results.compare("a", metric, margin={key: 0.5}), results.claim("a", metric, margin={key: 0.5})):
        assert table[["margin", "verdict"]].values.tolist() == [[0.5, "equivalent"]]


@pytest.mark.parametrize("margin", [{"hr@10": 0.5}, {"ndcg@1": 0.1, "NDCG@1": 0.2}, {"mrr@1": -1}])
def test_a_margin_that_could_not_count_is_refused(margin):
    results = scored({"a": hitting(100), "b": hitting(101)})
    for call in (lambda: rv.Report(results, margin=margin), lambda: results.claim("a", margin=margin)):
        with pytest.raises(rv.InputError, match="margin"):
            call()


@pytest.mark.filterwarnings("ignore:.*no prediction")
def test_after_a_selection_the_finding_counts_the_missing_predictions_of_its_own_users():
    results = scored({"a": hitting(100)[:150], "b": hitting(50)})
    number = results.user_ids[results.users].astype(int)

    def warnings_of(kept):
        return " ".join(rv.Report(results.where(np.asarray(kept))).finding().record["warnings"])

    assert "50 of 200 queries" in " ".join(results.warnings)
    assert "10 of 160 queries" in warnings_of(number < 160) and "50 of 200" not in warnings_of(number < 160)
    assert "no prediction" not in warnings_of(number < 100) and "100 of 200 queries" in warnings_of(number < 100)


def test_a_grid_s_claim_says_on_how_many_rows_it_holds_and_gives_every_difference():
    hits = {("x", "none"): 20, ("x", "naive"): 140, ("x", "cape"): 140, ("y", "none"): 100, ("y", "naive"): 100}
    hits["y", "cape"] = 100
    results = scored({" + ".join(cell): hitting(n) for cell, n in hits.items()})
    report = rv.Report(results.copy_with(cells={" + ".join(cell): cell for cell in hits}, focus="cape"))
    assert re.search(
        "better than no encoding.*significant for x[.].*learned position",
        report.finding().record["finding"],
    )
    leads = next(each for each in report.sections if each.id == "grid").blocks[0].frame
    assert leads.set_index(["row", "column"])["difference"].to_dict() == pytest.approx(
        {("x", "none"): 0.6, ("y", "none"): 0, ("Mean", "none"): 0.3}
        | {(row, "naive"): 0 for row in ("x", "y", "Mean")}
    )


def test_a_grid_of_one_row_stores_one_verdict_for_each_comparison(tmp_path):
    # Six hits more have p = 0.014 by the paired t-test, which a family of four would not find.
    hits = {"none": 100, "naive": 106, "rope": 106, "cope": 106, "cape": 106}
    results = scored({column: hitting(n) for column, n in hits.items()})
    results = results.copy_with(cells={column: ("x", column) for column in hits}, focus="cape")
    rv.Report(results).save(tmp_path)
    analyses = json.loads((tmp_path / "results.json").read_text())["analyses"]

    for name in ("grid_leads", "grid_mean_leads"):
        assert [row["verdict"] for row in analyses[name]["rows"] if row["column"] == "none"] == ["better"]
    assert "Averaged" not in repr(rv.across({"A": results}).finding())


def test_the_focus_is_marked_against_the_baseline_on_its_primary_metric(split):
    report = rv.Report(evaluate(split, ["popularity", "markov"], focus="markov"))
    assert report.scores().blocks[0].rows[0][1].verdict == "better"


def test_more_seeds_are_asked_for_than_a_model_had_and_none_of_a_model_without():
    seeded = scored({"a": [hitting(n) for n in (98, 100, 102, 104, 116)], "b": hitting(97)}, deterministic=["b"])
    fixed = scored({"a": hitting(101), "b": hitting(100)})
    assert seeded.power("b")["seeds_needed"].item() > 5 and fixed.power("b")["seeds_needed"].item() == np.inf


def test_an_ablation_is_described_by_what_it_changes(split):
    plain = {"model": "sequential_rules", "backward": 0.0, "name": "forward", "variant_of": "sequential_rules"}
    report = rv.Report(evaluate(split, ["popularity", "sequential_rules", plain], focus="sequential_rules"))
    assert "with backward=0.0" in repr(report.parts())
    methods = " ".join(report.methods().blocks)
    assert "forward: It is Sequential rules (variant) with backward=0.0." in methods
    assert methods.count("Ludewig and Jannach's rules count") == 1


def test_a_main_table_opens_with_each_claim_and_its_pooled_periods(data):
    study = rv.Experiment(data, rv.NextItem(holdout="last"), ["popularity", "markov"], focus="markov", periods=2)
    table = rv.across({"Shop": study}).conclusion().blocks[0].frame
    assert list(table["difference"]) == [
        study.results.claim("markov")["difference"].item(),
        study.periods.summary("markov").set_index("condition").loc[POOLED, "difference"],
    ]
    assert "data" in table["concerns"][0]

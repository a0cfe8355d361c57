"""Each of the six questions has a planted fault that makes it a concern, and a sound study has none."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import Fixed, compiled, evaluate

import receval_nb as rv
from receval_nb.models.counting import Markov
from receval_nb.models.linear import EASE
from receval_nb.results import published_scores

RIVALS, TUNING, TRAINING, SIZE, LEAKS, DATA = range(6)


def frame():
    """Users go round a ring of items."""
    users = np.random.default_rng(0).integers(300, size=4000)
    steps = pd.Series(users).groupby(users).cumcount()
    return pd.DataFrame({"user": users, "item": (users + steps) % 97, "timestamp": np.arange(4000)})


STRONG = [{"model": name, "search": "default"} for name in ("sequential_rules", "ease")]
SOUND = {"holdout": "time", "refit": True, "targets": "all", "ties": "group", "cutoffs": [1], "hide_seen": False}


class Own(Markov):
    pass


class Stated(Markov):
    model_info = rv.ModelInfo("Mine", "@misc{mine, title = {Mine}}")


def statuses(models, focus, *, simulated=False, protocol=SOUND, events=None, **options):
    data = rv.read_log(frame() if events is None else events, simulated=simulated)
    experiment = rv.Experiment(
        data, rv.NextItem(**{"holdout": "last"} | protocol), models, focus=focus, progress=False, **options
    )
    return list(experiment.report().checklist()["status"])


@pytest.mark.parametrize(
    ("models", "trials", "status"),
    [
        (["popularity", "markov"], 0, "concern"),
        (["popularity", "ease", "sequential_rules"], 0, "concern"),
        (["popularity", *STRONG], 2, "concern"),
        (["popularity", STRONG[0]], 8, "concern"),
        (["popularity", STRONG[0], {"model": "ease", "most_items": 10, "optional": True}], 8, "concern"),
    ],
)
def test_the_rivals_are_strong_only_with_both_baselines_tuned(models, trials, status):
    assert statuses(models, "popularity", trials=trials)[RIVALS] == status


def test_all_six_hold_in_a_sound_study(tmp_path):
    models = ["popularity", "sequential_rules", "ease"]
    assert statuses(models, "sequential_rules", cache=tmp_path) == ["holds"] * 6


def test_a_baseline_that_the_data_does_not_allow_is_not_missed(monkeypatch):
    monkeypatch.setattr(EASE, "obstacle", lambda self, train: "It has too many items.")
    assert statuses(["popularity", STRONG[0]], "popularity", trials=8)[RIVALS] == "holds"


def test_a_network_needs_a_network_among_its_rivals_unless_it_loses(data):
    pytest.importorskip("torch")
    options = {"trials": 8, "seeds": [0, 1], "neural": {"preset": "small", "epochs": 1, "width": 4}}
    alone, paired = (statuses([*STRONG, *networks], "bpr", **options) for networks in (["bpr"], ["bpr", "fpmc"]))
    assert (alone[RIVALS], paired[RIVALS]) == ("holds", "holds")  # after one epoch, it loses to the baselines
    for rivals, lacks_a_network in ((["random"], True), (["random", "fpmc"], False)):
        report = rv.Experiment(data, rv.NextItem(), [*rivals, "bpr"], focus="bpr", **options).report()
        assert ("no rival is one" in report.checklist()["answer"][RIVALS]) == lacks_a_network
    assert alone[TRAINING] == "concern"  # its limit of one epoch stopped it


@pytest.mark.parametrize(
    ("winner", "loser", "trials", "status"),
    [
        ("markov", "popularity", 0, "holds"),
        ("markov", "recent_popularity", 0, "not checked"),
        ("markov", {"model": "recent_popularity", "search": "default"}, 3, "not checked"),
        ("markov", {"model": "recent_popularity", "search": "default"}, 8, "holds"),
        (STRONG[0], {"model": "recent_popularity", "search": "default"}, 8, "holds"),
        (STRONG[0], {"model": "recent_popularity", "search": {"half_life": [0.1, 0.2]}}, 8, "concern"),
        (STRONG[0], Fixed({}), 8, "concern"),
    ],
)
def test_tuning_is_judged_by_the_loser_s_trials(winner, loser, trials, status, tmp_path):
    assert statuses({"winner": winner, "loser": loser}, "loser", trials=trials, cache=tmp_path)[TUNING] == status


@pytest.mark.parametrize(("model", "status"), [("markov", "holds"), (Own(), "not checked"), (Stated(), "not checked")])
def test_training_holds_only_for_a_built_in_model_without_epochs(model, status):
    assert statuses({"m": model, "popularity": "popularity"}, "m")[TRAINING] == status


def test_the_size_is_a_concern_without_a_clear_verdict_or_with_few_users():
    assert statuses({"a": "popularity", "b": "popularity"}, "a")[SIZE] == "concern"
    assert (
        statuses(
            ["markov", "popularity"],
            "markov",
            events=frame().query("user < 25"),
            protocol=SOUND | {"min_item_events": 1},
        )[SIZE]
        == "concern"
    )
    assert statuses(["markov", "svd"], "markov", seeds=[0])[SIZE] == "not checked"


@pytest.mark.parametrize(
    "change", [{"holdout": "last", "refit": False, "targets": "auto"}, {"query_time": "target"}, {"filter_on": "all"}]
)
def test_an_open_leak_is_a_concern(change):
    assert statuses(["markov", "popularity"], "markov", protocol=SOUND | change)[LEAKS] == "concern"


class Peeks(Fixed):
    """It scores the items of the next 100 events in training, which only a leaky split holds."""

    def __init__(self):
        pass

    def fit(self, train, *, seed, validate):
        self.train = train

    def score(self, queries):
        after = self.train.times - queries.times[:, None]
        return ((after > 0) & (after < 100)) @ np.eye(queries.n_items)[self.train.items]


def test_periods_confirm_an_honest_verdict_and_rule_out_one_that_a_leak_made():
    leaky = {"holdout": "last", "hide_seen": False, "cutoffs": [1]}
    assert statuses(["markov", "popularity"], "markov", protocol=leaky, periods=2)[LEAKS] == "holds"
    # Each user makes six choices in a burst, and then takes the item of the day, which others choose soon after.
    rows = [(user, f"{(user + n) % 50}", 10 * user + n) for user in range(600) for n in range(5)]
    rows += [(user, f"day{user % 40}", 10 * user + 5) for user in range(600)]
    rows += [(f"later{user}", f"day{user % 40}", 10 * user + 6 + n) for user in range(600) for n in range(2)]
    events = pd.DataFrame(rows, columns=["user", "item", "timestamp"]).astype({"user": str})
    protocol = leaky | {"min_user_events": 1, "min_item_events": 1, "cutoffs": [10]}
    found = statuses({"peeks": Peeks(), "flat": Fixed({})}, "peeks", protocol=protocol, periods=2, events=events)
    assert found[LEAKS] == "concern"


def test_the_data_is_a_concern_if_it_is_simulated_or_most_targets_tie():
    assert statuses(["markov", "popularity"], "markov", simulated=True)[DATA] == "concern"
    tied = frame().assign(timestamp=lambda events: events["user"])
    assert statuses(["markov", "popularity"], "markov", events=tied, protocol={"holdout": "last"})[DATA] == "concern"


def test_without_a_focus_the_leader_s_test_counts_all_pairs(split):
    results = evaluate(split, ["popularity", "markov", "item_knn", "ease"])
    lead = results.claim().iloc[0]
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
    results = evaluate(real, ["markov", *STRONG, "popularity"], trials=8)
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
    results = evaluate(split, ["popularity", "markov", "svd"], seeds=[0])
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
    assert re.search(r"SVD & \S*0\.\d\d}? \\\\", body) and "downarrow" in body  # one seed earns no mark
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
    experiment = rv.Experiment(data, rv.NextItem(holdout="last"), ["popularity", "markov"])
    report = experiment.report()
    assert "person" in report.add(experiment.inspect()).rendered.html
    report.save(tmp_path / "first", ids=False)
    rv.report.reopen(tmp_path / "first").save(tmp_path / "again", ids=False, compact=True)
    for name in ("first", "again"):
        page = BeautifulSoup((tmp_path / name / "report.html").read_text(), "html.parser")
        assert "What each model made of one user" in page.text and not re.search(r"(person|thing)\d", page.text)
        assert len(page.select("#data img")) == 2 and (tmp_path / name / "figures/long_tail.pdf").exists()
    assert "and comparisons" in rv.verify(tmp_path / "again") and not rv.Results.load(tmp_path / "again").longest_list


@pytest.mark.parametrize(("has_signal", "warnings"), [(False, 1), (True, 0)])
def test_a_click_study_says_so_if_no_model_beats_chance(has_signal, warnings):
    truth = pd.DataFrame({"user": np.arange(400) // 2, "item": np.arange(400), "label": np.arange(400) % 2})
    # Without a signal, every other user's click scores above their non-click, so AUC is one half.
    is_high = truth["label"] == (1 if has_signal else truth["user"] % 2)
    scores = truth[["user", "item"]].assign(score=np.where(is_high, 0.8, 0.2))
    results = rv.score(truth, {"mine": scores, "flat": scores.assign(score=0.5)})
    assert results.values("mine", "auc").mean() == pytest.approx(1 if has_signal else 0.5)
    assert sum("chance" in warning for warning in rv.Report(results).finding().record["own_warnings"]) == warnings
